/*
 * The scheduler's usual events say where a thread was before a wait and where it ran after it, but
 * not when it moved. So both CPUs are counted. A CPU would not idle while the thread was queued on
 * it, which tells them apart; failing that, a preempted thread stayed and a woken one moved at
 * once.
 */
#include "client/explain/holders.h"

#include "client/model/group_table.h"
#include "common/base/clock.h"
#include "common/base/search.h"
#include "common/base/text.h"

enum side {
	SIDE_BEFORE,
	SIDE_AFTER,
	N_SIDES,
};

struct held_row {
	struct group_row head;
	uint64_t held_ns, last_ns;
	bool realtime;
};

struct side_totals {
	struct group_table threads, units;
	uint64_t idle_ns, busy_ns;
};

struct totals {
	struct side_totals sides[N_SIDES];
};

struct search {
	const struct step *waits; /* in time order */
	size_t n_waits;
	struct group_rule by_thread, by_unit;
	struct totals total;
};

static int cpu_on(enum side side, const struct interval *wait)
{
	return side == SIDE_BEFORE && wait->queue_cpu >= 0 ? wait->queue_cpu : wait->cpu;
}

static bool merge_row(void *into_row, const void *from_row)
{
	struct held_row *into = into_row;
	const struct held_row *from = from_row;
	into->held_ns += from->held_ns;
	into->last_ns = MAX(into->last_ns, from->last_ns);
	into->realtime |= from->realtime;
	return true;
}

static int compare_rows(const void *left, const void *right)
{
	const struct held_row *a = left, *b = right;
	return COMPARE(b->held_ns, a->held_ns) ?: COMPARE(b->last_ns, a->last_ns);
}

static void credit(const struct search *search, struct side_totals *side,
		   const struct interval *run, const struct interval *wait)
{
	struct held_row part = { .last_ns = MIN(run->to_ns, wait->to_ns),
				 .realtime = run->realtime };
	part.held_ns = clock_minus(part.last_ns, MAX(run->from_ns, wait->from_ns));
	/* A run of no length is a thread that was only seen leaving or taking the CPU. */
	if (run->thread == wait->thread || (part.held_ns == 0 && interval_is_whole(run)))
		return;
	*(run->thread->tid ? &side->busy_ns : &side->idle_ns) += part.held_ns;
	if (run->thread->tid == 0)
		return;

	struct held_row *row =
		group_table_find(&side->threads, &search->by_thread, run->thread, part.last_ns, 0);
	if (row)
		merge_row(row, &part);
	row = group_table_find(&side->units, &search->by_unit, run->thread, part.last_ns, 0);
	if (row)
		merge_row(row, &part);
}

static bool see(void *userdata, void *worker, const struct interval *run)
{
	const struct search *search = userdata;
	struct totals *totals = worker;
	if (run->kind != INTERVAL_RUN)
		return true;

	size_t first =
		count_leading(i, search->n_waits, search->waits[i].interval.to_ns < run->from_ns);
	for (size_t i = first;
	     i < search->n_waits && search->waits[i].interval.from_ns <= run->to_ns; i++)
		for (enum side side = 0; side < N_SIDES; side++)
			if (cpu_on(side, &search->waits[i].interval) == run->cpu)
				credit(search, &totals->sides[side], run,
				       &search->waits[i].interval);
	return true;
}

static bool finish(void *userdata, void *worker)
{
	struct search *search = userdata;
	for (enum side side = 0; side < N_SIDES; side++) {
		struct side_totals *into = &search->total.sides[side];
		const struct side_totals *from = &((const struct totals *)worker)->sides[side];
		into->idle_ns += from->idle_ns;
		into->busy_ns += from->busy_ns;
		if (!group_table_merge(&into->threads, &from->threads) ||
		    !group_table_merge(&into->units, &from->units))
			return false;
	}
	return true;
}

static void totals_deinit(void *worker)
{
	struct totals *totals = worker;
	array_foreach(side, totals->sides) {
		group_table_deinit(&side->threads);
		group_table_deinit(&side->units);
	}
}

static void search_deinit(struct search *search)
{
	totals_deinit(&search->total);
}

static enum side choose_side(const struct totals *totals, const struct interval *longest,
			     uint64_t waited_ns)
{
	const struct side_totals *before = &totals->sides[SIDE_BEFORE];
	const struct side_totals *after = &totals->sides[SIDE_AFTER];
	uint64_t clearly_ns = waited_ns / 4;
	if (before->idle_ns > after->idle_ns + clearly_ns)
		return SIDE_AFTER;
	if (after->idle_ns > before->idle_ns + clearly_ns)
		return SIDE_BEFORE;
	return longest->preempted ? SIDE_BEFORE : SIDE_AFTER;
}

static struct holder holder_of(const struct group_row *head)
{
	const struct held_row *row = (const struct held_row *)head;
	return (struct holder){ head->group->thread, row->held_ns, row->last_ns, row->realtime };
}

/* A unit of many threads may have had more of the CPU than any one thread. */
static void choose_culprit(const struct group_table *threads, struct holders *ret)
{
	ret->culprit = ret->top[0];
	for (size_t i = 0; i < threads->n_rows && *ret->top_unit; i++) {
		struct holder holder = holder_of(threads->rows[i]);
		char unit[LABEL_BYTES];
		if (text_equal(thread_owner(holder.thread, holder.last_ns, unit) ?: "",
			       ret->top_unit)) {
			ret->culprit = holder;
			return;
		}
	}
}

static void sum_up(struct search *search, struct holders *ret)
{
	*ret = (struct holders){ .one_cpu = true };
	const struct interval *longest = &search->waits->interval;
	items_foreach(wait, search->waits, search->n_waits) {
		ret->waited_ns += step_ns(wait);
		if (step_ns(wait) > interval_ns(longest))
			longest = &wait->interval;
	}

	enum side side = choose_side(&search->total, longest, ret->waited_ns);
	struct side_totals *totals = &search->total.sides[side];
	ret->cpu = cpu_on(side, longest);
	for (size_t i = 0; i < search->n_waits; i++)
		ret->one_cpu &= cpu_on(side, &search->waits[i].interval) == ret->cpu;
	ret->idle_ns = totals->idle_ns;
	ret->busy_ns = totals->busy_ns;

	group_table_sort(&totals->threads, compare_rows);
	ret->n_threads = totals->threads.n_rows;
	for (; ret->n_top < MIN(ret->n_threads, HOLDERS_MAX); ret->n_top++)
		ret->top[ret->n_top] = holder_of(totals->threads.rows[ret->n_top]);
	group_table_sort(&totals->units, compare_rows);
	if (totals->units.n_rows && *totals->units.rows[0]->group->label) {
		text_copy(ret->top_unit, sizeof(ret->top_unit),
			  totals->units.rows[0]->group->label);
		ret->top_unit_ns = ((struct held_row *)totals->units.rows[0])->held_ns;
	}
	choose_culprit(&totals->threads, ret);
}

/* The timeline will do where it has every run, which saves reading the file again. */
static bool see_timeline(const struct timeline *timeline, struct search *search,
			 struct time_range hull)
{
	if (timeline->shortest_ns > 1 || timeline->model->file->header->narrowed)
		return false;
	for (size_t i = 0; i < timeline->n_idle && timeline->idle[i].from_ns < hull.to_ns; i++)
		if (timeline->idle[i].to_ns > hull.from_ns)
			see(search, &search->total, &timeline->idle[i]);
	items_foreach(track, timeline->tracks, timeline->n_tracks)
		for (size_t i = track_find(track, hull.from_ns);
		     i < track->n_steps && track->steps[i].interval.from_ns < hull.to_ns; i++)
			see(search, &search->total, &track->steps[i].interval);
	return true;
}

int holders_find(const struct timeline *timeline, const struct step *waits, size_t n_waits,
		 struct holders *ret, struct error *err)
{
	struct model *model = timeline->model;
	_cleanup_(search_deinit) struct search search = {
		.waits = waits,
		.n_waits = n_waits,
		.by_thread = { model, NULL, BY_THREAD, true, sizeof(struct held_row), merge_row },
		.by_unit = { model, NULL, BY_OWNER, true, sizeof(struct held_row), merge_row },
	};
	struct time_range hull = { waits->interval.from_ns, waits[n_waits - 1].interval.to_ns + 1 };
	struct interval_observer observer = {
		&search, sizeof(struct totals), see, finish, totals_deinit, .skips_sleeps = true
	};
	int r = see_timeline(timeline, &search, hull) ? 0
						      : schedule_scan(model, hull, &observer, err);
	if (r >= 0)
		sum_up(&search, ret);
	return r;
}
