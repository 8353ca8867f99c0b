#include "client/explain/stall_search.h"

#include "client/explain/habit.h"
#include "client/model/group_table.h"

/* What a nanosecond counts towards a stall's score, in percent. */
#define STRONG_WEIGHT 100
#define WEAK_WEIGHT 15
#define RUN_WEIGHT 60
/* A turn with more sleep in it than this leaves is no run. */
#define BUSY_PERCENT 65
#define RESTS_PERCENT 10
/* Two threads that share a CPU each wait half the time, and neither is stalled. */
#define CPU_WAIT_GAIN 60
/* Up to this long, a sleep may be the handing over of a lock, or a try for one, and not a rest. */
#define HANDOVER_NS (20 * NS_PER_MS)
#define START_UP_MAX_NS (60 * NS_PER_S)

struct stretch {
	const struct step *first, *last;
};

struct search {
	struct timeline *timeline;
	const struct scope *scope;
	const struct track *track;
	uint64_t rested_ns, usual_rest_ns;
	bool is_pooled; /* its siblings hand it its work */
	uint64_t serves_from_ns; /* when a new thread first listened, or 0 */
	uint64_t n_cycles, known_ns, hindered_ns, n_hindered;
	void (*visit)(const struct stall_candidate *candidate, void *userdata);
	void *userdata;
};

struct sums {
	uint64_t hindered_ns, n_hindered, weak_ns, longest_ns;
	uint64_t plain_ns; /* hindered in a way that no habit excuses */
	uint64_t run_ns, score;
};

static struct time_range stretch_range(struct stretch stretch)
{
	return (struct time_range){ stretch.first->interval.from_ns, stretch.last->interval.to_ns };
}

static struct sums add_up(struct stretch stretch)
{
	struct sums sums = { 0 };
	for (const struct step *step = stretch.first; step <= stretch.last; step++) {
		uint64_t ns = step_ns(step);
		if (!step->hindrance) {
			sums.run_ns += step->spent == SPENT_RUNNING ? ns : 0;
			continue;
		}
		sums.hindered_ns += ns;
		sums.n_hindered++;
		sums.longest_ns = MAX(sums.longest_ns, ns);
		sums.weak_ns += step->hindrance == HINDRANCE_WEAK ? ns : 0;
		if (mechanisms[step->mechanism].is_limit || step->seems_throttled ||
		    step->nature == NATURE_AMBIGUOUS)
			sums.plain_ns += ns;
	}
	sums.score = (sums.hindered_ns - sums.weak_ns) / 100 * STRONG_WEIGHT +
		     sums.weak_ns / 100 * WEAK_WEIGHT;
	return sums;
}

static void offer(const struct search *search, struct stretch stretch, const struct sums *sums)
{
	struct time_range range = stretch_range(stretch);
	int cpu = stretch.last->interval.cpu;
	if (!range_ns(range_overlap(range, search->scope->range)) ||
	    (cpu >= 0 && !cpu_set_has(&search->scope->cpus, cpu)) ||
	    !scope_has_thread(search->scope, search->track->thread, range.to_ns - 1))
		return;
	/* Of two threads that were stuck together, the one that usually does more matters more. */
	uint64_t diligence = 80 + MIN(search->n_cycles, 40) / 2;
	search->visit(
		&(struct stall_candidate){
			.thread = search->track->thread,
			.range = range,
			.score = MAX(1, sums->score / 100 * diligence),
			.is_open = stretch.first->interval.open_start ||
				   stretch.last->interval.open_end,
			.is_doubtful = sums->weak_ns > range_ns(range) / 2,
		},
		search->userdata);
}

/* Whether the thread had been at its usual work before, rather than starting up. */
static bool has_settled(const struct search *search, struct time_range range)
{
	const struct thread *thread = search->track->thread;
	return range.from_ns > thread->since_ns + 4 * search->timeline->min_stall_ns ||
	       habit_outlives_its_like(search->timeline, thread, range);
}

/* Short waits for a CPU or a disk are part of many threads' work. */
static bool is_unusual_comb(const struct search *search, struct time_range range,
			    const struct sums *sums)
{
	uint64_t min_ns = search->timeline->min_stall_ns;
	uint64_t outside_ns = search->known_ns - MIN(search->known_ns, range_ns(range));
	uint64_t hindered_ns = search->hindered_ns - sums->hindered_ns;
	uint64_t n_hindered = search->n_hindered - sums->n_hindered;
	if (range_ns(range) < 2 * min_ns || !has_settled(search, range))
		return false;
	if (outside_ns < 2 * min_ns)
		return habit_outlives_its_like(search->timeline, search->track->thread, range);
	return 2 * percent(hindered_ns, outside_ns) < percent(sums->hindered_ns, range_ns(range)) ||
	       (n_hindered &&
		sums->hindered_ns / sums->n_hindered > 8 * (hindered_ns / n_hindered));
}

static bool is_rest(const struct search *search, const struct step *step)
{
	if (step->is_merged)
		return habit_cycles(search->timeline, step) ||
		       step[-1].interval.state == STATE_SLEEPING;
	if (step->spent != SPENT_BLOCKED || step->hindrance)
		return false;
	bool by_sibling = step->waker && threads_are_siblings(step->waker, search->track->thread);
	bool by_timer = !step->waker && step->interval.waker.context == CONTEXT_HARDIRQ;
	if (step_ns(step) > HANDOVER_NS)
		return true;
	if (by_sibling || step->mechanism == MECHANISM_LOCK)
		return search->is_pooled && step_ns(step) > search->usual_rest_ns / 2;
	return !by_timer || step_ns(step) > search->usual_rest_ns / 4;
}

static int64_t gain_of(const struct step *step)
{
	int64_t ns = (int64_t)step_ns(step);
	if (!step->hindrance)
		return -ns;
	return step->mechanism == MECHANISM_CPU ? ns / 100 * CPU_WAIT_GAIN + 1 : ns;
}

/* The stretch from the first hindered step at or after `from` in which hindrance most prevails. */
static struct stretch next_comb(const struct search *search, const struct step *from)
{
	const struct step *end = search->track->steps + search->track->n_steps;
	while (from < end && !from->hindrance)
		from++;
	if (from == end)
		return (struct stretch){ 0 };

	struct stretch comb = { from, from };
	int64_t sum = 0, best = 0;
	uint64_t hindered_until_ns = from->interval.to_ns, rested_ns = 0;
	for (const struct step *step = from;
	     step < end && sum >= 0 && rested_ns < search->timeline->min_stall_ns; step++) {
		if (step > from &&
		    (step->interval.from_ns != step[-1].interval.to_ns ||
		     step->interval.from_ns > hindered_until_ns + search->timeline->min_stall_ns))
			break;
		sum += gain_of(step);
		rested_ns += is_rest(search, step) ? step_ns(step) : 0;
		if (step->hindrance)
			hindered_until_ns = step->interval.to_ns;
		if (sum > best) {
			best = sum;
			comb.last = step;
			rested_ns = 0;
		}
	}
	return comb;
}

/* One turn of the thread's loop: all that lies between two rests. */
static struct stretch next_turn(const struct search *search, const struct step *from)
{
	const struct step *end = search->track->steps + search->track->n_steps;
	while (from < end && (is_rest(search, from) ||
			      (from->spent != SPENT_RUNNING && from->interval.open_start)))
		from++;
	if (from == end)
		return (struct stretch){ 0 };
	const struct step *last = from;
	while (last + 1 < end && !is_rest(search, last + 1) &&
	       last[1].interval.from_ns == last->interval.to_ns)
		last++;
	return (struct stretch){ from, last };
}

#define stretch_foreach(item, next, search) \
	for (struct stretch item = next(search, (search)->track->steps); item.first; \
	     item = next(search, item.last + 1))

/* Whether stretches as long come round so often that they are the thread's job. */
static bool recurs(const struct search *search, struct stretch own,
		   struct stretch (*next)(const struct search *, const struct step *))
{
	uint64_t n_as_long = 0, as_long_ns = range_ns(stretch_range(own)) / HABIT_AS_LONG_DIVISOR;
	stretch_foreach(other, next, search) {
		struct time_range range = stretch_range(other);
		bool is_near = range.from_ns < own.last->interval.to_ns + as_long_ns &&
			       own.first->interval.from_ns < range.to_ns + as_long_ns;
		bool is_start_up = range.from_ns < search->serves_from_ns &&
				   search->serves_from_ns < own.first->interval.from_ns;
		n_as_long += !is_near && !is_start_up && range_ns(range) > as_long_ns &&
			     has_settled(search, range);
		if (n_as_long > search->n_cycles / 100)
			return true;
	}
	return false;
}

/* One turn that took far longer than the others of a comb is the stall, and they are its wake. */
static struct stretch without_lesser_turns(const struct search *search, struct stretch comb)
{
	struct stretch longest = { 0 };
	uint64_t longest_ns = 0, second_ns = 0;
	for (struct stretch turn = { comb.first }; turn.first <= comb.last;
	     turn.first = turn.last + 1) {
		for (turn.last = turn.first;
		     turn.last < comb.last && !is_rest(search, turn.last + 1);)
			turn.last++;
		uint64_t ns = range_ns(stretch_range(turn));
		second_ns = MAX(second_ns, MIN(ns, longest_ns));
		if (ns > longest_ns) {
			longest_ns = ns;
			longest = turn;
		}
	}
	if (longest_ns < HABIT_AS_LONG_DIVISOR * second_ns ||
	    longest_ns < search->timeline->min_stall_ns)
		return comb;
	while (longest.first < longest.last && !longest.first->hindrance)
		longest.first++;
	while (longest.first < longest.last && !longest.last->hindrance)
		longest.last--;
	return longest;
}

static void search_combs(const struct search *search)
{
	uint64_t min_ns = search->timeline->min_stall_ns;
	stretch_foreach(comb, next_comb, search) {
		struct time_range range = stretch_range(comb);
		if (range_ns(range) < min_ns)
			continue;
		struct sums sums = add_up(comb);
		if (sums.longest_ns >= min_ns || sums.plain_ns >= min_ns ||
		    (is_unusual_comb(search, range, &sums) && !recurs(search, comb, next_comb))) {
			struct stretch core = without_lesser_turns(search, comb);
			sums = add_up(core);
			offer(search, core, &sums);
		}
	}
}

/* A thread that hardly ever rests has no turns to compare. */
static bool is_unusual_turn(const struct search *search, struct stretch turn)
{
	struct time_range range = stretch_range(turn);
	if (search->n_cycles < HABIT_CYCLES_MIN ||
	    search->rested_ns < search->timeline->min_stall_ns)
		return habit_outlives_its_like(search->timeline, search->track->thread, range);
	return percent(search->rested_ns, search->known_ns - range_ns(range)) >= RESTS_PERCENT &&
	       !recurs(search, turn, next_turn);
}

/* Whether the turn has no like, in a thread that had long been waiting to be asked. */
static bool ends_idleness(const struct search *search, struct stretch turn)
{
	for (const struct step *step = search->track->steps; step < turn.first; step++)
		if (step->spent == SPENT_BLOCKED && !step->hindrance && step->waker &&
		    step->mechanism != MECHANISM_CHILD &&
		    step_ns(step) >= 4 * search->timeline->min_stall_ns)
			return !recurs(search, turn, next_turn);
	return false;
}

static void search_turns(const struct search *search)
{
	stretch_foreach(turn, next_turn, search) {
		struct time_range range = stretch_range(turn);
		if (range_ns(range) < 2 * search->timeline->min_stall_ns ||
		    turn.first->interval.open_start || !has_settled(search, range))
			continue;
		bool is_unusual = is_unusual_turn(search, turn);
		if (!is_unusual && !ends_idleness(search, turn))
			continue;
		struct sums sums = add_up(turn);
		sums.score += sums.run_ns / 100 * (is_unusual ? RUN_WEIGHT : WEAK_WEIGHT);
		sums.weak_ns += is_unusual ? 0 : sums.run_ns;
		if (percent(sums.run_ns + sums.hindered_ns, range_ns(range)) >= BUSY_PERCENT)
			offer(search, turn, &sums);
	}
}

static uint64_t find_serves_from_ns(const struct timeline *timeline, const struct track *track)
{
	uint64_t born_ns = track->thread->since_ns;
	items_foreach(step, track->steps, born_ns ? track->n_steps : 0) {
		if (step->interval.from_ns > born_ns + START_UP_MAX_NS)
			break;
		const struct wait_object *object = step_object(timeline, step);
		if (object && (object->flags & OBJECT_LISTENS))
			return step->interval.from_ns;
	}
	return 0;
}

static void search_thread(struct search search, const struct thread *thread)
{
	struct timeline *timeline = search.timeline;
	const struct track *track = search.track = habit_track(timeline, thread);
	uint64_t rested_ns = 0, handed_ns = 0;
	double squares = 0;
	items_foreach(step, track->steps, track->n_steps) {
		search.known_ns += step_ns(step);
		search.hindered_ns += step->hindrance ? step_ns(step) : 0;
		search.n_hindered += step->hindrance != HINDRANCE_NONE;
		if (step->hindrance)
			continue;
		search.n_cycles += habit_cycles(timeline, step);
		/* Merged steps hold rests, of which nothing more is known. */
		search.rested_ns += step->is_merged ? step_ns(step) / 2 : 0;
		if (step->spent != SPENT_BLOCKED || !interval_is_whole(&step->interval))
			continue;
		rested_ns += step_ns(step);
		squares += (double)step_ns(step) * (double)step_ns(step);
		if (step->mechanism == MECHANISM_LOCK ||
		    (step->waker && threads_are_siblings(step->waker, thread)))
			handed_ns += step_ns(step);
	}
	search.usual_rest_ns = (uint64_t)(squares / (double)(rested_ns + 1));
	search.rested_ns += rested_ns;
	search.is_pooled = handed_ns > rested_ns / 2;
	search.serves_from_ns = find_serves_from_ns(timeline, track);
	search_combs(&search);
	search_turns(&search);
}

static bool is_nice(const struct track *track)
{
	for (size_t i = track->n_steps; i-- > 0;)
		if (track->steps[i].spent != SPENT_BLOCKED && !track->steps[i].is_merged)
			return track->steps[i].interval.low_priority;
	return false;
}

/* Housekeeping, and work that asked to come last, may wait for as long as it takes. */
static bool may_be_victim(const struct scope *scope, const struct track *track)
{
	const struct thread *thread = track->thread;
	if (track->n_steps == 0 || !thread->traced ||
	    !(scope_has_thread(scope, thread, MAX(scope->range.from_ns, thread->since_ns)) ||
	      scope_has_thread(scope, thread, scope->range.to_ns)))
		return false;
	if (scope->tid >= 0 || scope->comm)
		return true;
	if (known_as_runtime_helper(thread_name(thread, scope->range.to_ns)))
		return false;
	return scope_narrows_tasks(scope) || !(thread_is_kernel(thread) || is_nice(track));
}

size_t stall_search(struct timeline *timeline, const struct scope *scope,
		    void (*visit)(const struct stall_candidate *candidate, void *userdata),
		    void *userdata)
{
	size_t n_searched = 0;
	for (size_t i = 0; i < timeline->n_tracks; i++) {
		if (!may_be_victim(scope, &timeline->tracks[i]))
			continue;
		n_searched++;
		search_thread(
			(struct search){ timeline, scope, .visit = visit, .userdata = userdata },
			timeline->tracks[i].thread);
	}
	return n_searched;
}
