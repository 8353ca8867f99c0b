/*
 * stall: rules. Signs from the kernel add up to suspicions. For each batch of those the recent
 * history is copied into memory and given to the explainer, whose rows decide what fires.
 */
#include <sys/mman.h>

#include "common/base/clock.h"
#include "daemon/notice/notice.h"
#include "daemon/notice/suspicions.h"
#include "daemon/triggers/stall_rows.h"
#include "daemon/triggers/unexplained.h"

/* After a suspicion: time for its like to gather, and for the thread to show that it has resumed.
 */
#define GATHER_NS (2 * NS_PER_S)
/* The history before a stall shows the threads' habits. Where that is costly to read, it is less.
 */
#define HABIT_NS (20 * NS_PER_S)
#define SHORT_HABIT_NS (6 * NS_PER_S)
#define COSTLY_NS (400 * NS_PER_MS)
#define WINDOW_MAX_NS (60 * NS_PER_S)
/* A suspicion can be raised this long after the stall's end. */
#define LATE_NS (4 * NS_PER_S)
/* Then a certain stall gets its row unexplained, and any other is given up. */
#define CERTAIN_PATIENCE_NS (35 * NS_PER_S)
#define PATIENCE_NS (50 * NS_PER_S)
#define TURN_MAX_NS (30 * NS_PER_S)
#define OOM_RULE "event:oom/mark_victim"

enum phase {
	PHASE_IDLE,
	PHASE_COPYING,
	PHASE_EXPLAINING,
};

struct stall_watcher {
	struct watch_host *host;
	const struct rule *rule;
	struct notice *notice;
	struct sign_listener listener;
	bool is_listening;
	struct suspicions suspicions;
	struct stall_rows rows;

	enum phase phase;
	struct suspicion_batch batch; /* that is being explained */
	struct explain_run run;
	int copy_fd;
	uint64_t n_unexplained, n_given_up;
};

/* The explainer has applied any scope but a slice. */
static bool has_row(const struct stall_watcher *watcher, struct json_object *row)
{
	const char *scope = watcher->rule->scope;
	return !*scope || cgroup_scope_is_named(scope) ||
	       cgroup_scope_covers(scope, row_text(row, "cgroup"));
}

static void take_sign(struct sign_listener *listener, const struct stall_sign *sign)
{
	struct stall_watcher *watcher = container_of(listener, struct stall_watcher, listener);
	const struct source_context *context = watcher->host->context;
	/* Writing to a slow disk must not give rise to more writing. */
	if (watch_is_ours(watcher->host, sign->pid, sign->to_ns) ||
	    !task_filter_has(context->filter, sign->tid))
		return;
	if (watch_scope_has_thread(watcher->host, watcher->rule, sign->tid, sign->to_ns) &&
	    suspicions_add(&watcher->suspicions, sign))
		naming_hold(watcher->notice->naming, sign->pid, false);
}

/* A process can fill a host so fast that nothing stalls, and the kill still deserves its row. */
static void stall_watcher_fired(void *state, const struct firing *firing)
{
	struct stall_watcher *watcher = state;
	if (!text_after(firing->rule, OOM_RULE))
		return;
	const struct task *task =
		task_table_find(watcher->host->context->tasks, firing->tid, firing->ts_ns);
	take_sign(&watcher->listener, &(struct stall_sign){ .from_ns = firing->ts_ns,
							    .to_ns = firing->ts_ns,
							    .tid = firing->tid,
							    .pid = task ? task->pid : firing->tid,
							    .grade = SIGN_KILLED });
}

static void give_up(struct stall_watcher *watcher, struct suspicion_batch *batch, const char *why)
{
	struct json_object *rows[UNEXPLAINED_ROWS_MAX];
	const struct source_context *context = watcher->host->context;
	struct wall_clock clock = clock_watch_clock(&context->daemon->clock_watch);
	size_t n_rows = unexplained_rows(context->tasks, clock, batch->certain, batch->n_certain,
					 why, rows);
	if (n_rows > 0)
		row_set_number(rows[0], "count",
			       row_number(rows[0], "count") + batch->n_overflowed);
	for (size_t i = 0; i < n_rows; i++)
		stall_rows_add(&watcher->rows, rows[i]);
	watcher->n_unexplained += batch->n_certain + batch->n_overflowed;
	watcher->n_given_up += batch->first_ns && n_rows == 0;
	suspicion_batch_clear(batch);
}

/* With a reason, the turn has failed. */
static void end_turn(struct stall_watcher *watcher, const char *failure)
{
	watcher->phase = PHASE_IDLE;
	watcher->run.ended_ns = clock_boot_ns();
	closep(&watcher->copy_fd);
	notice_end_turn(watcher->notice, &watcher->run);
	if (!failure)
		return;
	watcher->notice->n_failed++;
	char why[256];
	snprintf(why, sizeof(why), "the explainer failed: %s", failure);
	give_up(watcher, &watcher->batch, why);
}

static void begin_turn(struct stall_watcher *watcher, struct explain_run run)
{
	uint64_t habit_ns = watcher->run.cpu_ns > COSTLY_NS ? SHORT_HABIT_NS : HABIT_NS;
	watcher->batch = watcher->suspicions.batch;
	suspicion_batch_clear(&watcher->suspicions.batch);
	watcher->run = run;
	watcher->phase = PHASE_COPYING;

	uint64_t from_ns = MAX(watcher->batch.from_ns, clock_minus(run.began_ns, WINDOW_MAX_NS));
	struct error err;
	watcher->copy_fd = memfd_create("tracedd-suspected", MFD_CLOEXEC);
	int r = watcher->copy_fd < 0
			? error_set(&err, -errno, "making a file in memory")
			: source_copy(watcher->host->context, clock_minus(from_ns, habit_ns),
				      watcher->copy_fd, &err);
	if (r < 0)
		end_turn(watcher, err.text);
}

static void stall_watcher_saved(void *state, const struct save_result *result)
{
	struct stall_watcher *watcher = state;
	if (!result->is_copy) {
		stall_rows_saved(&watcher->rows, result);
		return;
	}
	/* A copy that ends before this turn began is left from one that was given up. */
	if (watcher->phase != PHASE_COPYING ||
	    (!result->error && result->range.to_ns < watcher->run.began_ns))
		return;
	watcher->run.cpu_ns = result->cpu_ns;
	if (result->error) {
		end_turn(watcher, result->error->text);
		return;
	}

	struct explanation *explanation = &watcher->notice->explanation;
	const char *scope = watcher->rule->scope;
	explanation->trace_fd = take_fd(watcher->copy_fd);
	explanation->user = watcher->host->context->owner;
	explanation->min_ns = watcher->suspicions.min_ns;
	explanation->after_start_ns =
		clock_minus(watcher->batch.first_ns, result->range.from_ns + LATE_NS);
	const char *kind = cgroup_scope_is_named(scope) ? ""
			   : scope[0] == '/'		? "cgroup="
							: "unit=";
	explanation->scope[0] = '\0';
	if (*scope && !text_ends_with(scope, ".slice"))
		snprintf(explanation->scope, sizeof(explanation->scope), "--%s%s", kind, scope);
	watcher->phase = PHASE_EXPLAINING;
	notice_explain(watcher->notice);
}

static void take_row(struct stall_watcher *watcher, const char *line, size_t size)
{
	_cleanup_row_ struct json_object *row = row_parse(line, size);
	if (!row || !has_row(watcher, row))
		return;
	if (watch_is_ours(watcher->host, (int32_t)row_number(row, "pid"),
			  row_lead(row).range.to_ns) &&
	    !row_number(row, "other_units"))
		return;
	watcher->run.has_found = true;
	naming_hold(watcher->notice->naming, (int32_t)row_number(row, "pid"), true);
	for (size_t i = 0; i < row_count_listed(row); i++)
		suspicions_confirm(&watcher->suspicions, row_listed(row, i).tid);
	stall_rows_add(&watcher->rows, take_ptr(row));
}

static void take_answer(struct stall_watcher *watcher)
{
	struct explanation *explanation = &watcher->notice->explanation;
	watcher->run.cpu_ns += explanation->cpu_ns;
	const char *line = explanation->code < 0 ? "" : buffer_text(&explanation->rows);
	for (const char *end; (end = strchr(line, '\n')); line = end + 1)
		take_row(watcher, line, (size_t)(end - line));
	buffer_deinit(&explanation->rows);
	naming_acquit(watcher->notice->naming, watcher->run.began_ns);
	end_turn(watcher, explanation->code < 0 ? explanation->error.text : NULL);
}

static void stall_watcher_poll(void *state)
{
	struct stall_watcher *watcher = state;
	const struct source_context *context = watcher->host->context;
	signs_collect(&watcher->notice->signs);
	stall_rows_expire(&watcher->rows);

	uint64_t now_ns = clock_boot_ns();
	if (watcher->phase == PHASE_EXPLAINING && watcher->notice->explanation.is_done)
		take_answer(watcher);
	else if (watcher->phase != PHASE_IDLE && now_ns > watcher->run.began_ns + TURN_MAX_NS)
		end_turn(watcher, "it took too long");

	struct suspicion_batch *batch = &watcher->suspicions.batch;
	if (!batch->first_ns || now_ns < (batch->first_certain_ns ?: batch->first_ns) + GATHER_NS)
		return;
	struct explain_run run = { batch->grade, context->owner != 0, batch->n_raised, now_ns };
	if (notice_take_turn(watcher->notice, context->daemon->config, watcher, &run))
		begin_turn(watcher, run);
	else if (batch->first_certain_ns ? now_ns > batch->first_certain_ns + CERTAIN_PATIENCE_NS
					 : now_ns > batch->first_ns + PATIENCE_NS)
		give_up(watcher, batch, "the explainer's CPU budget was spent");
}

static void stall_watcher_finish(void *state)
{
	static const char why[] = "the session or the daemon ended first";
	struct stall_watcher *watcher = state;
	if (watcher->phase != PHASE_IDLE) {
		end_turn(watcher, NULL);
		give_up(watcher, &watcher->batch, why);
	}
	give_up(watcher, &watcher->suspicions.batch, why);
}

static void stall_watcher_count(void *state, struct watch_counts *counts)
{
	const struct stall_watcher *watcher = state;
	counts->has_stalls = true;
	counts->n_unexplained += watcher->n_unexplained;
	counts->n_given_up += watcher->n_given_up;
	if (!watcher->host->context->filter->is_narrowed)
		counts->n_signs_lost = signs_count_lost(&watcher->notice->signs);
}

static int stall_watcher_start(struct watch_host *host, const struct rule *const *rules,
			       size_t n_rules, void **ret_state, struct error *err)
{
	const struct source_context *context = host->context;
	struct stall_watcher *watcher = *ret_state = calloc(1, sizeof(*watcher));
	if (!watcher)
		return error_no_memory(err);
	watcher->host = watcher->rows.host = host;
	watcher->rule = watcher->rows.rule = rules[0];
	watcher->rows.is_logged = context->owner == 0;
	watcher->copy_fd = -1;
	watcher->notice = daemon_service_state(context->daemon, &notice_service);
	if (!watcher->notice)
		return error_say(err, -EOPNOTSUPP, "this tracedd has no explainer");

	uint64_t min_ns =
		MIN(context->daemon->config->stall_log_min_ns, rules[0]->threshold_ns / 2);
	watcher->suspicions.min_ns = min_ns;
	watcher->listener = (struct sign_listener){ min_ns, take_sign };
	int r = source_charge(context, sizeof(*watcher), "a stall rule", err);
	if (r == 0)
		r = signs_listen(&watcher->notice->signs, &watcher->listener, err);
	watcher->is_listening = r == 0;
	return r;
}

static void stall_watcher_free(void *state)
{
	struct stall_watcher *watcher = state;
	if (watcher->phase != PHASE_IDLE)
		end_turn(watcher, NULL);
	if (watcher->is_listening)
		signs_leave(&watcher->notice->signs, &watcher->listener);
	stall_rows_deinit(&watcher->rows);
	free(watcher);
}

const struct watcher_type stall_watcher = {
	.start = stall_watcher_start,
	.poll = stall_watcher_poll,
	.fired = stall_watcher_fired,
	.saved = stall_watcher_saved,
	.finish = stall_watcher_finish,
	.count = stall_watcher_count,
	.free = stall_watcher_free,
};
