#include "client/html/lanes.h"

#include "client/explain/timeline.h"
#include "common/base/search.h"

/* No sum is cut finer than this part of the range. */
#define SUMS_ACROSS_MAX 4000

enum pool {
	POOL_CAST,
	POOL_NEAR,
	POOL_IN_SCOPE,
	POOL_OTHER,
	N_POOLS,
};

static const struct top_n_rule pool_rules[N_POOLS] = {
	{ sizeof(struct interval), LANES_STEPS_OF_CAST_MAX, interval_compare_length },
	{ sizeof(struct interval), LANES_STEPS_NEAR_MAX, interval_compare_length },
	{ sizeof(struct interval), LANES_STEPS_IN_SCOPE_MAX, interval_compare_length },
	{ sizeof(struct interval), LANES_STEPS_OTHER_MAX, interval_compare_length },
};

/* What the first scan learns. */
struct census {
	struct top_n pools[N_POOLS][N_INTERVAL_KINDS];
	struct lane *threads; /* by their index; without steps */
	size_t n_threads;
	uint64_t n_intervals;
};

struct loading {
	struct lanes *lanes;
	struct time_range *cast_ranges; /* by a thread's index */
	size_t n_cast_ranges;
	struct census total;
	struct lane **by_index; /* total.n_threads of them; NULL for a thread without a lane */
};

void lanes_deinit(struct lanes *lanes)
{
	items_foreach(lane, lanes->items, lanes->n_items)
		free(lane->steps);
	free(lanes->items);
	free(lanes->summed_run_ns);
}

static void census_deinit(void *worker)
{
	struct census *census = worker;
	array_foreach(pool, census->pools)
		array_foreach(kind, *pool)
			top_n_deinit(kind);
	free(census->threads);
}

static void loading_deinit(struct loading *loading)
{
	census_deinit(&loading->total);
	free(loading->cast_ranges);
	free(loading->by_index);
}

/* Of a thread that was not traced, only the runs are known. */
static bool is_shown(const struct interval *interval)
{
	return interval->thread->tid != 0 && interval_ns(interval) > 0 &&
	       (interval->thread->traced || interval->kind == INTERVAL_RUN);
}

static bool overlaps(const struct interval *interval, struct time_range range)
{
	return interval->from_ns < range.to_ns && interval->to_ns > range.from_ns;
}

static void widen(struct time_range *range, struct time_range by)
{
	range->from_ns = range->to_ns ? MIN(range->from_ns, by.from_ns) : by.from_ns;
	range->to_ns = MAX(range->to_ns, by.to_ns);
}

static struct time_range cast_range(const struct loading *loading, const struct thread *thread)
{
	return thread->index < loading->n_cast_ranges ? loading->cast_ranges[thread->index]
						      : (struct time_range){ 0 };
}

/* Whether SCOPE names the thread, at either end of the range. */
static bool is_in_scope(const struct lanes *lanes, const struct thread *thread)
{
	const struct scope *scope = &lanes->request->scope;
	return scope_narrows_tasks(scope) &&
	       (scope_has_thread(scope, thread, MAX(scope->range.from_ns, thread->since_ns)) ||
		scope_has_thread(scope, thread, scope->range.to_ns));
}

static struct lane *census_thread(struct census *census, const struct loading *loading,
				  const struct thread *thread)
{
	if (thread->index >= census->n_threads &&
	    !array_grow_zeroed(census->threads, census->n_threads, thread->index))
		return NULL;
	struct lane *lane = &census->threads[thread->index];
	if (!lane->thread)
		*lane = (struct lane){ thread, .is_cast = cast_range(loading, thread).to_ns,
				       .is_in_scope = is_in_scope(loading->lanes, thread) };
	return lane;
}

static bool count_interval(void *userdata, void *worker, const struct interval *interval)
{
	const struct loading *loading = userdata;
	struct census *census = worker;
	if (!is_shown(interval))
		return true;
	struct lane *lane = census_thread(census, loading, interval->thread);
	if (!lane)
		return false;
	widen(&lane->seen, (struct time_range){ interval->from_ns, interval->to_ns });
	lane->busy_ns += interval->kind == INTERVAL_BLOCK ? 0 : interval_ns(interval);
	census->n_intervals++;

	enum pool pool = lane->is_in_scope ? POOL_IN_SCOPE : POOL_OTHER;
	if (overlaps(interval, cast_range(loading, interval->thread)))
		pool = POOL_CAST;
	else if (overlaps(interval, loading->lanes->near))
		pool = POOL_NEAR;
	struct top_n *top = &census->pools[pool][interval->kind];
	const struct interval *bar = top_n_cutoff(top, &pool_rules[pool]);
	return (bar && interval_ns(interval) < interval_ns(bar)) ||
	       top_n_offer(top, &pool_rules[pool], interval);
}

static bool merge_census(void *userdata, void *worker)
{
	struct loading *loading = userdata;
	const struct census *census = worker;
	loading->total.n_intervals += census->n_intervals;
	items_foreach(from, census->threads, census->n_threads) {
		if (!from->thread)
			continue;
		struct lane *into = census_thread(&loading->total, loading, from->thread);
		if (!into)
			return false;
		widen(&into->seen, from->seen);
		into->busy_ns += from->busy_ns;
	}
	for (enum pool pool = 0; pool < N_POOLS; pool++)
		for (size_t kind = 0; kind < N_INTERVAL_KINDS; kind++)
			if (!top_n_merge(&loading->total.pools[pool][kind], &pool_rules[pool],
					 &census->pools[pool][kind]))
				return false;
	return true;
}

static int take_census(struct loading *loading, struct error *err)
{
	struct lanes *lanes = loading->lanes;
	items_foreach(member, lanes->cast, lanes->n_cast) {
		if (!array_grow_zeroed(loading->cast_ranges, loading->n_cast_ranges,
				       member->thread->index))
			return error_no_memory(err);
		widen(&loading->cast_ranges[member->thread->index], member->range);
	}
	struct interval_observer observer = { loading, sizeof(struct census), count_interval,
					      merge_census, census_deinit };
	return schedule_scan(lanes->request->model, lanes->range, &observer, err);
}

static int compare_lanes(const void *left, const void *right)
{
	const struct lane *a = left, *b = right;
	if (a->is_cast != b->is_cast)
		return COMPARE(b->is_cast, a->is_cast);
	if (a->is_in_scope != b->is_in_scope)
		return COMPARE(b->is_in_scope, a->is_in_scope);
	return COMPARE(b->busy_ns, a->busy_ns) ?: thread_compare(a->thread, b->thread);
}

static bool choose_lanes(struct loading *loading)
{
	struct lanes *lanes = loading->lanes;
	const struct census *total = &loading->total;
	lanes->items = calloc(total->n_threads + 1, sizeof(struct lane));
	loading->by_index = calloc(total->n_threads + 1, sizeof(struct lane *));
	if (!lanes->items || !loading->by_index)
		return false;

	size_t n_seen = 0;
	items_foreach(lane, total->threads, total->n_threads)
		if (lane->thread)
			lanes->items[n_seen++] = *lane;
	qsort(lanes->items, n_seen, sizeof(struct lane), compare_lanes);
	lanes->n_items = MIN(n_seen, LANES_MAX);
	lanes->n_left_out = n_seen - lanes->n_items;
	lanes->n_intervals = total->n_intervals;
	items_foreach(lane, lanes->items, lanes->n_items)
		loading->by_index[lane->thread->index] = lane;
	return true;
}

static struct lane *lane_of(const struct loading *loading, const struct thread *thread)
{
	return thread->index < loading->total.n_threads ? loading->by_index[thread->index] : NULL;
}

static bool lane_add(struct lane *lane, struct lane_step step)
{
	if (!array_reserve(lane->steps, lane->capacity, lane->n_steps + 1))
		return false;
	lane->steps[lane->n_steps++] = step;
	return true;
}

static bool keep_intervals(struct loading *loading, const struct interval *intervals, size_t n)
{
	items_foreach(interval, intervals, n) {
		struct lane *lane = lane_of(loading, interval->thread);
		if (lane && is_shown(interval) && !lane_add(lane, (struct lane_step){ *interval }))
			return false;
	}
	return true;
}

static int compare_starts(const void *left, const void *right)
{
	const struct interval *a = left, *b = right;
	return COMPARE(a->from_ns, b->from_ns) ?: interval_compare_length(a, b);
}

/* A wanted step may have been kept anyway. */
static void order_steps(struct lane *lane)
{
	if (lane->n_steps == 0)
		return;
	qsort(lane->steps, lane->n_steps, sizeof(struct lane_step), compare_starts);
	size_t n = 1;
	for (size_t i = 1; i < lane->n_steps; i++)
		if (lane->steps[i].interval.from_ns >= lane->steps[n - 1].interval.to_ns)
			lane->steps[n++] = lane->steps[i];
	lane->n_steps = n;
}

static bool keep_steps(struct loading *loading)
{
	struct lanes *lanes = loading->lanes;
	for (enum pool pool = 0; pool < N_POOLS; pool++) {
		array_foreach(top, loading->total.pools[pool]) {
			top_n_sort(top, &pool_rules[pool]);
			if (!keep_intervals(loading, top->items, top->n_items))
				return false;
			lanes->n_kept += top->n_items;
		}
	}
	if (lanes->n_kept < lanes->n_intervals &&
	    !keep_intervals(loading, lanes->wanted, lanes->n_wanted))
		return false;

	lanes->n_kept = 0;
	items_foreach(lane, lanes->items, lanes->n_items) {
		order_steps(lane);
		lanes->n_kept += lane->n_steps;
	}
	return true;
}

static bool add_sums(struct lane *lane, struct time_range stretch, uint64_t longest_ns)
{
	for (uint64_t at_ns = stretch.from_ns; at_ns < stretch.to_ns; at_ns += longest_ns) {
		struct interval times = { lane->thread, at_ns,
					  MIN(at_ns + longest_ns, stretch.to_ns) };
		if (!lane_add(lane, (struct lane_step){ times, .is_sum = true }))
			return false;
	}
	return true;
}

/* Puts empty sums wherever a lane has no step. */
static bool fill_lanes(struct lanes *lanes)
{
	double unfilled_ns = 0;
	items_foreach(lane, lanes->items, lanes->n_items) {
		unfilled_ns += (double)range_ns(lane->seen);
		items_foreach(step, lane->steps, lane->n_steps)
			unfilled_ns -= (double)interval_ns(&step->interval);
	}
	uint64_t longest_ns = MAX((uint64_t)MAX(unfilled_ns / LANES_SUMS_MAX, 1.0),
				  range_ns(lanes->range) / SUMS_ACROSS_MAX);

	items_foreach(lane, lanes->items, lanes->n_items) {
		uint64_t last_ns = lane->seen.from_ns;
		for (size_t i = 0, n_kept = lane->n_steps; i < n_kept; i++) {
			struct interval kept = lane->steps[i].interval;
			if (!add_sums(lane, (struct time_range){ last_ns, kept.from_ns },
				      longest_ns))
				return false;
			last_ns = kept.to_ns;
		}
		if (!add_sums(lane, (struct time_range){ last_ns, lane->seen.to_ns }, longest_ns))
			return false;
		order_steps(lane);
	}
	return true;
}

/* Workers read different times, so they seldom add to the same place. */
static void add_overlap(uint64_t *to_ns, const struct interval *interval, struct time_range range)
{
	struct time_range own = { interval->from_ns, interval->to_ns };
	__atomic_fetch_add(to_ns, range_ns(range_overlap(own, range)), __ATOMIC_RELAXED);
}

static void add_to_bins(const struct lanes *lanes, const struct interval *run)
{
	for (uint64_t i = (run->from_ns - lanes->range.from_ns) / lanes->bin_ns; i < LANES_CPU_BINS;
	     i++) {
		uint64_t from_ns = lanes->range.from_ns + i * lanes->bin_ns;
		if (from_ns >= run->to_ns)
			break;
		add_overlap(&lanes->summed_run_ns[run->cpu][i], run,
			    (struct time_range){ from_ns, from_ns + lanes->bin_ns });
	}
}

/* False if the interval is one of the lane's steps. */
static bool add_to_sums(struct lane *lane, const struct interval *interval)
{
	enum spent spent = interval->kind == INTERVAL_RUN   ? SPENT_RUNNING
			   : interval_is_runnable(interval) ? SPENT_RUNNABLE
							    : SPENT_BLOCKED;
	size_t at =
		count_leading(i, lane->n_steps, lane->steps[i].interval.to_ns <= interval->from_ns);
	for (; at < lane->n_steps && lane->steps[at].interval.from_ns < interval->to_ns; at++) {
		struct lane_step *sum = &lane->steps[at];
		if (!sum->is_sum)
			return false;
		add_overlap(&sum->spent_ns[spent], interval,
			    (struct time_range){ sum->interval.from_ns, sum->interval.to_ns });
	}
	return true;
}

static bool sum_interval(void *userdata, void *worker, const struct interval *interval)
{
	const struct loading *loading = userdata;
	if (!is_shown(interval))
		return true;
	struct lane *lane = lane_of(loading, interval->thread);
	if ((!lane || add_to_sums(lane, interval)) && interval->kind == INTERVAL_RUN)
		add_to_bins(loading->lanes, interval);
	return true;
}

static bool finish_summing(void *userdata, void *worker)
{
	return true;
}

int lanes_load(struct lanes *lanes, struct error *err)
{
	_cleanup_(loading_deinit) struct loading loading = { lanes };
	int r = take_census(&loading, err);
	if (r < 0)
		return r;
	if (!choose_lanes(&loading) || !keep_steps(&loading))
		return error_no_memory(err);
	if (lanes->n_kept == lanes->n_intervals)
		return 0;

	struct model *model = lanes->request->model;
	lanes->bin_ns = range_ns(lanes->range) / LANES_CPU_BINS + 1;
	lanes->summed_run_ns = calloc(model->n_cpus + 1, sizeof(*lanes->summed_run_ns));
	if (!lanes->summed_run_ns || !fill_lanes(lanes))
		return error_no_memory(err);
	struct interval_observer observer = { &loading, 1, sum_interval, finish_summing };
	return schedule_scan(model, lanes->range, &observer, err);
}
