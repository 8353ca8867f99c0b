#include "client/explain/survey.h"

#include "client/explain/routine.h"
#include "client/explain/stall_search.h"

struct entry {
	struct stall_candidate candidate;
	bool is_covered; /* by a worse one */
};

struct entries {
	struct entry *items;
	size_t n, capacity;
	bool failed;
};

static void entries_deinit(struct entries *entries)
{
	free(entries->items);
}

static void keep(const struct stall_candidate *candidate, void *userdata)
{
	struct entries *entries = userdata;
	if (array_reserve(entries->items, entries->capacity, entries->n + 1))
		entries->items[entries->n++] = (struct entry){ *candidate };
	else
		entries->failed = true;
}

static int compare_entries(const void *left, const void *right)
{
	const struct stall_candidate *a = left, *b = right;
	if (a->score != b->score)
		return COMPARE(b->score, a->score);
	return thread_compare(a->thread, b->thread) ?: COMPARE(a->range.from_ns, b->range.from_ns);
}

static bool lies_mostly_in(struct time_range range, struct time_range other)
{
	return 2 * range_ns(range_overlap(range, other)) >= range_ns(range);
}

/* Marks the lesser stalls that are this one seen again, and gathers their other threads. */
static bool cover(const struct explanation *why, struct entry *rest, const struct entry *end,
		  struct id_map *siblings)
{
	const struct thread *victim = why->stall.thread;
	const struct finding *verdict = why->verdict;
	bool is_for_task = mechanisms[verdict->mechanism].role;
	for (struct entry *entry = rest; entry < end; entry++) {
		const struct thread *thread = entry->candidate.thread;
		if (entry->is_covered || !lies_mostly_in(entry->candidate.range, why->stall.range))
			continue;
		/* A doubtful stall may go unlisted, and must not take a sure one with it. */
		if (why->stall.is_doubtful && !entry->candidate.is_doubtful)
			continue;
		if (is_for_task &&
		    (thread == verdict->culprit || thread == verdict->link->thread)) {
			entry->is_covered = true;
		} else if (thread == victim || threads_are_siblings(thread, victim)) {
			entry->is_covered = true;
			if (thread != victim && !id_map_put(siblings, thread->index, entry))
				return false;
		}
	}
	return true;
}

int survey_stalls(const struct report_request *request, uint64_t min_ns,
		  int (*visit)(const struct explanation *why, size_t n_threads, void *userdata),
		  oom_kill_visitor *visit_kill, void *userdata, struct error *err)
{
	_cleanup_(timeline_deinit) struct timeline timeline = { 0 };
	_cleanup_(entries_deinit) struct entries entries = { 0 };
	int r = timeline_load(&timeline, request->model, request->scope.range,
			      min_ns ?: STALL_MIN_NS, err);
	if (r >= 0)
		r = oom_kills_visit(&timeline, &request->scope, visit_kill, userdata, err);
	if (r < 0)
		return r;
	stall_search(&timeline, &request->scope, keep, &entries);
	if (entries.failed || timeline.failed)
		return error_no_memory(err);
	if (entries.n == 0)
		return 0;
	qsort(entries.items, entries.n, sizeof(struct entry), compare_entries);

	size_t n_explained = 0;
	const struct entry *end = entries.items + entries.n;
	for (struct entry *entry = entries.items; entry < end && r >= 0; entry++) {
		if (entry->is_covered)
			continue;
		_cleanup_(explanation_deinit) struct explanation why = {
			.stall = stall_of(&entry->candidate),
			.chain = { request, &timeline,
				   .is_shallow = n_explained++ >= SURVEY_EXPLAINED_MAX },
		};
		_cleanup_(id_map_deinit) struct id_map siblings = { 0 };
		r = explanation_conclude(&why, err);
		if (r >= 0 && routine_explains(&why))
			why.stall.is_doubtful = true;
		if (r >= 0 && !cover(&why, entry + 1, end, &siblings))
			r = error_no_memory(err);
		if (r >= 0)
			r = visit(&why, 1 + siblings.n_used, userdata);
	}
	return r;
}
