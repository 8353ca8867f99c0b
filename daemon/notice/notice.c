#include "daemon/notice/notice.h"

#include "daemon/core/exposition.h"

#define LAST_RUN_NS NS_PER_S

bool notice_take_turn(struct notice *notice, const struct config *config, const void *user,
		      const struct explain_run *run)
{
	notice->budget.percent = config->stall_cpu_percent;
	if (notice->user || !notice->explanation.is_done ||
	    !explain_budget_allows(&notice->budget, run))
		return false;
	notice->user = user;
	notice->explanation.lender = config->name_cpu_percent ? notice->lender : NULL;
	notice->explanation.is_doubtful = run->grade == SIGN_DOUBTFUL;
	return true;
}

void notice_explain(struct notice *notice)
{
	notice->explanation.job.run = explanation_run;
	notice->explanation.is_cancelled = notice->explanation.is_done = false;
	bool is_queued = job_queue_add(notice->queue, &notice->explanation.job);
	assert(is_queued);
}

void notice_end_turn(struct notice *notice, const struct explain_run *run)
{
	notice->explanation.is_cancelled = true;
	notice->user = NULL;
	notice->n_runs++;
	notice->cpu_ns += run->cpu_ns;
	explain_budget_charge(&notice->budget, run);
}

static void notice_metrics(void *state, struct buffer *out)
{
	const struct notice *notice = state;
	exposition_single(out, "tracedd_explainer_runs_total",
			  "Times that suspected stalls were given to the explainer.",
			  (double)notice->n_runs);
	exposition_single(out, "tracedd_explainer_failed_total", "Those runs that gave no answer.",
			  (double)notice->n_failed);
	exposition_single(out, "tracedd_explainer_cpu_seconds_total",
			  "The CPU time of those runs, with the cutting of their traces.",
			  (double)notice->cpu_ns / NS_PER_S);
}

static int notice_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	if (daemon->is_private)
		return 0;
	_cleanup_free_ struct notice *notice = calloc(1, sizeof(*notice));
	if (!notice)
		return error_no_memory(err);
	notice->signs.object = daemon->sched;
	notice->explanation.is_done = true;
	static const struct job_queue_setup setup = { "tracedd-explain", .max_jobs = 1 };
	int r = job_queue_new(daemon->jobs, &setup, &notice->queue, err);
	if (r < 0)
		return r;
	notice->naming = daemon_service_state(daemon, &naming_service);
	notice->lender = lender_ref(naming_lender(notice->naming));
	*ret_state = take_ptr(notice);
	return 0;
}

static void notice_free(void *state, enum teardown how)
{
	struct notice *notice = state;
	if (!job_queue_finish(notice->queue, LAST_RUN_NS))
		return;
	lender_unref(notice->lender);
	buffer_deinit(&notice->explanation.rows);
	free(notice);
}

const struct daemon_service notice_service = {
	.name = "notice",
	.start = notice_start,
	.metrics = notice_metrics,
	.free = notice_free,
};
