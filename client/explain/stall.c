#include "client/explain/stall.h"

#include "client/model/fact_stream.h"
#include "client/model/group_table.h"
#include "client/model/query.h"
#include "common/base/clock.h"
#include "common/base/text.h"

/*
 * A thread that sleeps may be stuck on a lock, or merely have nothing to do, and the scheduler's
 * events look the same. So a sleep counts for less than a wait, and for very little unless another
 * task ended it.
 */
#define TASK_ENDED_SLEEP_DIVISOR 4
#define OTHER_SLEEP_DIVISOR 100

struct candidate {
	struct interval interval; /* its thread is NULL while there is none */
	uint64_t score;
};

struct search {
	struct scope scope;
	bool with_waits, with_blocks, with_sleeps;
	bool with_open_starts;
	bool by_extent; /* the range only points at a stall, whose whole length counts */
	struct candidate worst;
};

static uint64_t score_of(const struct search *search, const struct interval *interval)
{
	uint64_t ns = search->by_extent ? interval->extent.to_ns - interval->extent.from_ns
					: interval_ns(interval);
	if (interval->kind == INTERVAL_RUN)
		return 0;
	if (interval->open_start)
		return search->with_open_starts ? ns : 0;
	if (interval_is_runnable(interval))
		return search->with_waits ? ns : 0;
	if (interval->state == STATE_UNINTERRUPTIBLE)
		return search->with_blocks ? ns : 0;
	if (!search->with_sleeps)
		return 0;
	return ns / (interval->waker.context == CONTEXT_TASK && !interval->open_end
			     ? TASK_ENDED_SLEEP_DIVISOR
			     : OTHER_SLEEP_DIVISOR);
}

static void keep_worse(struct candidate *worst, const struct candidate *other)
{
	if (other->score > worst->score ||
	    (other->score && other->score == worst->score &&
	     interval_compare_length(&other->interval, &worst->interval) < 0))
		*worst = *other;
}

static bool see(void *userdata, void *worker, const struct interval *interval)
{
	const struct search *search = userdata;
	struct candidate *worst = worker;
	uint64_t score = score_of(search, interval);
	if (score && score >= worst->score && interval->thread->traced &&
	    (interval->cpu < 0 || cpu_set_has(&search->scope.cpus, interval->cpu)) &&
	    scope_has_thread(&search->scope, interval->thread, interval->to_ns))
		keep_worse(worst, &(struct candidate){ *interval, score });
	return true;
}

static bool finish(void *userdata, void *worker)
{
	keep_worse(&((struct search *)userdata)->worst, worker);
	return true;
}

/* A thread that is woken is still stalled until it runs. */
static int extend_to_switch_in(struct model *model, struct stall *stall, struct error *err)
{
	_cleanup_(fact_stream_freep) struct fact_stream *stream =
		fact_stream_new(model, FACT_BIT(FACT_SWITCH));
	if (!stream)
		return error_no_memory(err);

	struct time_range after = { stall->range.to_ns, model_context(model, stall->range).to_ns };
	const struct fact *fact;
	int r = fact_stream_start(stream, after, err);
	while (r >= 0 && (r = fact_stream_next(stream, &fact, err)) > 0) {
		if (fact->change.next_tid != stall->thread->tid)
			continue;
		if (!gaps_hide_thread(&model->gaps, stall->thread->tid, after.from_ns, fact->ts_ns,
				      NULL))
			stall->range.to_ns = fact->ts_ns;
		return 0;
	}
	return r;
}

static int run_search(struct model *model, struct search *search, struct stall *stall,
		      struct error *err)
{
	struct interval_observer observer = { search, sizeof(struct candidate), see, finish };
	int r = schedule_scan(model, search->scope.range, &observer, err);
	const struct interval *worst = &search->worst.interval;
	if (r < 0 || !worst->thread)
		return r;

	stall->thread = worst->thread;
	stall->range = worst->extent;
	stall->is_open = !interval_is_whole(worst);
	return worst->kind == INTERVAL_BLOCK && !worst->open_end
		       ? extend_to_switch_in(model, stall, err)
		       : 0;
}

static struct search search_within(const struct scope *scope)
{
	return (struct search){
		.scope = *scope,
		.with_waits = true,
		.with_blocks = true,
		.with_sleeps = scope_narrows_tasks(scope),
	};
}

static int choose_worst(const struct report_request *request, struct stall *stall,
			struct error *err)
{
	struct search search = search_within(&request->scope);
	snprintf(stall->chosen_as, sizeof(stall->chosen_as), "The worst stall %s.",
		 search.with_sleeps ? "of the threads asked for" : "in the trace");
	return run_search(request->model, &search, stall, err);
}

static int choose_at(const struct report_request *request, const char *when, struct stall *stall,
		     struct error *err)
{
	uint64_t at_ns;
	int r = scope_parse_when(request->file, when, &at_ns, err);
	if (r < 0)
		return error_prefix(err, r, "--at");

	/* "03:02:10" means all of that second. */
	uint64_t width_ns = strchr(when, ':') && !strchr(when, '.') ? NS_PER_S : NS_PER_US;
	const struct trace_file *file = request->file;
	if (at_ns > file->end_ns || at_ns + width_ns <= file->start_ns)
		return error_say(err, -ERANGE,
				 "--at %s is outside the trace, which covers %s to %s", when,
				 format_wall(file, file->start_ns).text,
				 format_wall(file, file->end_ns).text);

	struct search search = search_within(&request->scope);
	search.by_extent = true;
	search.scope.range = (struct time_range){ at_ns, at_ns + width_ns };
	snprintf(stall->chosen_as, sizeof(stall->chosen_as), "The worst stall at %.64s.", when);
	r = run_search(request->model, &search, stall, err);
	if (r < 0 || stall->thread)
		return r;

	search.scope.range = (struct time_range){ clock_minus(at_ns, NS_PER_S), at_ns + NS_PER_S };
	snprintf(stall->chosen_as, sizeof(stall->chosen_as),
		 "Nothing stalled at %.64s; this is the worst stall within a second of it.", when);
	return run_search(request->model, &search, stall, err);
}

struct span_search {
	const struct report_request *request;
	const char *label;
	unsigned rank; /* of the best so far: 2 by its id, 1 by its name */
	struct span best; /* without its strings */
	char name[SPAN_NAME_MAX + 1];
	struct span_label best_label;
};

static int see_span(const struct span *span, void *userdata)
{
	struct span_search *search = userdata;
	const struct scope *scope = &search->request->scope;
	if (!span_has_duration(span) || span->end_ns < scope->range.from_ns ||
	    span->start_ns >= scope->range.to_ns)
		return 0;

	unsigned rank = text_equal(span_label(span).text, search->label)
				? 2
				: text_equal(span->name, search->label);
	bool is_longer =
		span->end_ns - span->start_ns > search->best.end_ns - search->best.start_ns;
	if (rank == 0 || rank < search->rank || (rank == search->rank && !is_longer))
		return 0;
	int32_t tid = span->tid ?: span->pid;
	if (!scope_has_task(scope, tid,
			    task_table_find(search->request->file->tasks, tid, span->start_ns),
			    NULL, span->start_ns))
		return 0;

	search->rank = rank;
	search->best = *span;
	search->best_label = span_label(span);
	text_copy(search->name, sizeof(search->name), span->name);
	return 0;
}

/* -ENOENT if there is no such span. */
static int choose_span(const struct report_request *request, const char *label, struct stall *stall,
		       struct error *err)
{
	struct span_search search = { .request = request, .label = label };
	int r = spans_visit(request->file, see_span, &search, err);
	if (r < 0)
		return r;
	const struct span *span = &search.best;
	if (search.rank == 0)
		return error_say(
			err, -ENOENT,
			"no span has the id or name '%s'; `tracectl report spans` lists them",
			label);
	if (span->tid == 0)
		return error_say(
			err, -ENOENT,
			"the thread that sent span '%s' is not known; try --pid %d --at %s", label,
			span->pid, format_wall(request->file, span->start_ns).text);

	*stall = (struct stall){
		.thread = threads_find(&request->model->threads, span->tid, span->start_ns),
		.range = { span->start_ns, MAX(span->end_ns, span->start_ns + 1) },
		.is_span = true,
		.is_open = span->unfinished,
	};
	snprintf(stall->chosen_as, sizeof(stall->chosen_as), "The span %s, with the id %s.%s",
		 search.name, search.best_label.text,
		 span->kind == SPAN_ASYNC
			 ? " It is asynchronous; this follows the thread that began it."
			 : "");
	return stall->thread ? 0 : error_no_memory(err);
}

static int choose_victim(const struct report_request *request, const Tracedd__Firing *firing,
			 struct stall *stall, struct error *err)
{
	struct search search = search_within(&request->scope);
	bool about_cpu = text_after(firing->rule, "runq:") || text_after(firing->rule, "psi:cpu");
	search.with_blocks = !about_cpu;
	search.with_waits = !text_after(firing->rule, "blocked:") &&
			    (about_cpu || !text_after(firing->rule, "psi:"));
	search.scope.range.to_ns = MIN(search.scope.range.to_ns, firing->ts_ns + 1);
	if (firing->victim_tid > 0)
		search.scope.tid = firing->victim_tid;
	else if (*firing->victim_unit)
		search.scope.unit = firing->victim_unit;

	bool is_measured = firing->victim_tid > 0 && firing->value_ns > 0;
	struct time_range measured = { clock_minus(firing->ts_ns, firing->value_ns),
				       firing->ts_ns };
	if (is_measured) {
		search.scope.range = measured;
		search.with_open_starts = true;
	}
	int r = run_search(request->model, &search, stall, err);
	if (r < 0)
		return r;

	if (is_measured && !stall->thread) {
		stall->thread =
			threads_find(&request->model->threads, firing->victim_tid, firing->ts_ns);
		stall->range = measured;
		stall->is_open = true;
		if (!stall->thread)
			return error_no_memory(err);
	}
	snprintf(stall->chosen_as, sizeof(stall->chosen_as), "%s the rule %.200s at %s.",
		 is_measured ? "The stall that fired" : "The worst stall that fits the firing of",
		 firing->rule, format_wall(request->file, firing->ts_ns).text);
	return 0;
}

static uint64_t firing_rank(const Tracedd__Firing *firing)
{
	return firing->victim_tid > 0 || *firing->span_id ? firing->value_ns | 1 : 0;
}

/* Of the firings within the range, the one whose victim suffered longest, or else the first. */
static const Tracedd__Firing *find_firing(const struct report_request *request)
{
	const Tracedd__Header *header = request->file->header;
	const Tracedd__Firing *worst = NULL;
	for (size_t i = 0; i < header->n_firings; i++) {
		const Tracedd__Firing *firing = header->firings[i];
		if (firing->ts_ns < request->scope.range.from_ns ||
		    firing->ts_ns >= request->scope.range.to_ns)
			continue;
		if (!worst || firing_rank(firing) > firing_rank(worst))
			worst = firing;
	}
	return worst;
}

int stall_choose(const struct report_request *request, struct stall *stall, struct error *err)
{
	*stall = (struct stall){ 0 };
	const char *label = invocation_option(request->call, "span");
	const char *when = invocation_option(request->call, "at");
	if (label && when)
		return error_say(err, USAGE_ERROR, "give --span or --at, not both");
	if (label)
		return choose_span(request, label, stall, err);
	if (when)
		return choose_at(request, when, stall, err);

	const Tracedd__Firing *firing =
		scope_narrows_tasks(&request->scope) ? NULL : find_firing(request);
	if (firing && *firing->span_id) {
		int r = choose_span(request, firing->span_id, stall, err);
		if (r != -ENOENT)
			return r;
	}
	int r = firing ? choose_victim(request, firing, stall, err) : 0;
	return r < 0 || stall->thread ? r : choose_worst(request, stall, err);
}
