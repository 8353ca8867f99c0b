#include "client/explain/stall.h"

#include "client/base/when.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

struct search {
	const struct report_request *request;
	struct timeline *timeline;
	uint64_t min_ns;
	struct scope scope;
};

static int load_around(struct search *search, struct time_range range, struct error *err)
{
	timeline_deinit(search->timeline);
	return timeline_load(search->timeline, search->request->model, range, search->min_ns, err);
}

struct stall stall_of(const struct stall_candidate *candidate)
{
	return (struct stall){ candidate->thread, candidate->range, .is_open = candidate->is_open,
			       .is_doubtful = candidate->is_doubtful };
}

static void keep_worst(const struct stall_candidate *candidate, void *userdata)
{
	struct stall_candidate *worst = userdata;
	if (candidate->score > worst->score)
		*worst = *candidate;
}

static void run_search(struct search *search, struct stall *stall)
{
	struct stall_candidate worst = { 0 };
	size_t n_searched = stall_search(search->timeline, &search->scope, keep_worst, &worst);
	*stall = stall_of(&worst);
	stall->searched = search->scope.range;
	stall->n_searched = n_searched;
}

static int choose_worst(struct search *search, struct stall *stall, struct error *err)
{
	search->scope = search->request->scope;
	int r = load_around(search, search->scope.range, err);
	if (r < 0)
		return r;
	run_search(search, stall);
	snprintf(stall->chosen_as, sizeof(stall->chosen_as), "The worst stall %s.",
		 scope_narrows_tasks(&search->scope) ? "of the threads asked for" : "in the trace");
	return 0;
}

static int choose_at(struct search *search, const char *when, struct stall *stall,
		     struct error *err)
{
	const struct trace_file *file = search->request->file;
	uint64_t at_ns;
	int r = scope_parse_when(file, when, &at_ns, err);
	if (r < 0)
		return error_prefix(err, r, "--at");

	uint64_t width_ns = when_width_ns(when);
	if (at_ns > file->end_ns || at_ns + width_ns <= file->start_ns)
		return error_say(err, -ERANGE,
				 "--at %s is outside the trace, which covers %s to %s", when,
				 format_wall(file, file->start_ns).text,
				 format_wall(file, file->end_ns).text);

	struct time_range near = { clock_minus(at_ns, NS_PER_S), at_ns + MAX(width_ns, NS_PER_S) };
	r = load_around(search, near, err);
	if (r < 0)
		return r;
	search->scope.range = (struct time_range){ at_ns, at_ns + width_ns };
	run_search(search, stall);
	snprintf(stall->chosen_as, sizeof(stall->chosen_as), "The worst stall at %.64s.", when);
	if (stall->thread)
		return 0;

	search->scope.range = near;
	run_search(search, stall);
	snprintf(stall->chosen_as, sizeof(stall->chosen_as),
		 "Nothing stalled at %.64s; this is the worst stall within a second of it.", when);
	return 0;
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

/* A rule may fire for less than `why` would call a stall. */
static int choose_victim(struct search *search, const Tracedd__Firing *firing, struct stall *stall,
			 struct error *err)
{
	const struct report_request *request = search->request;
	bool is_measured = firing->victim_tid > 0 && firing->value_ns > 0;
	struct time_range measured = { clock_minus(firing->ts_ns, firing->value_ns),
				       firing->ts_ns };
	if (is_measured) {
		search->scope.range = measured;
		search->min_ns = MAX(1, MIN(search->min_ns, firing->value_ns / 2));
	} else {
		search->scope.range.to_ns = MIN(search->scope.range.to_ns, firing->ts_ns + 1);
	}
	int r = load_around(search, search->scope.range, err);
	if (r < 0)
		return r;

	const struct thread *victim =
		threads_find(&request->model->threads, MAX(firing->victim_tid, 0), firing->ts_ns);
	if (!victim)
		return error_no_memory(err);
	if (firing->victim_tid > 0)
		search->scope.tid = firing->victim_tid;
	else if (*firing->victim_container)
		search->scope.container = firing->victim_container;
	else if (*firing->victim_pod)
		search->scope.pod = firing->victim_pod;
	else if (*firing->victim_unit)
		search->scope.unit = firing->victim_unit;
	run_search(search, stall);
	if (is_measured && !stall->thread)
		*stall = (struct stall){ victim, measured, .is_open = true };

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

static int choose_min(const struct report_request *request, uint64_t *ret_ns, struct error *err)
{
	const char *text = invocation_option(request->call, "min");
	/* A short range is a closer look. */
	*ret_ns = MIN(STALL_MIN_NS, range_ns(request->scope.range) / 10);
	if (text && quantity_parse_time(text, ret_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--min");
	*ret_ns = MAX(*ret_ns, NS_PER_US);
	return 0;
}

int stall_choose(const struct report_request *request, struct timeline *timeline,
		 struct stall *stall, struct error *err)
{
	*stall = (struct stall){ 0 };
	struct search search = { request, timeline, .scope = request->scope };
	const char *label = invocation_option(request->call, "span");
	const char *when = invocation_option(request->call, "at");
	if (label && when)
		return error_say(err, USAGE_ERROR, "give --span or --at, not both");
	int r = choose_min(request, &search.min_ns, err);
	if (r < 0)
		return r;
	if (when)
		return choose_at(&search, when, stall, err);

	const Tracedd__Firing *firing =
		label || scope_narrows_tasks(&request->scope) ? NULL : find_firing(request);
	if (label || (firing && *firing->span_id)) {
		r = choose_span(request, label ?: firing->span_id, stall, err);
		if (r >= 0)
			return load_around(&search, stall->range, err);
		if (label || r != -ENOENT)
			return r;
	}
	struct search of_firing = search;
	r = firing ? choose_victim(&of_firing, firing, stall, err) : 0;
	return r < 0 || stall->thread ? r : choose_worst(&search, stall, err);
}
