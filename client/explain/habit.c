#include "client/explain/habit.h"

#include "client/explain/awaited.h"
#include "client/explain/limits.h"
#include "common/base/clock.h"
#include "common/base/text.h"

#define HABIT_REACH_NS (30 * NS_PER_S)
/* A short spell looks only this many of its lengths away, since a track may have many. */
#define HABIT_REACH_SPELLS 200
/* Where a thread spends less of its sleep than this, it does not rest. */
#define RESTING_PERCENT 25
/* At most this share of a thread's sleeps may be as long as one that is out of the ordinary. */
#define RARE_PERCENT 5
/* A wait whose end was not seen needs a firmer habit. */
#define FIRM_CYCLES 10
#define WAKERS_FOLLOWED_MAX 6

/* Sleeps in a row at one place, such as a wait that is retried after each timeout. */
struct spell {
	struct step *first, *last;
	struct time_range range;
	uint64_t asleep_ns;
	const struct thread *waker; /* who ended it */
	bool is_inferred; /* or rather, who it seems to have been waiting for */
};

/* What a thread does outside a spell. */
struct habit {
	uint64_t n_cycles, n_after, before_ns, after_ns;
	uint64_t asleep_ns, here_ns, same_call_ns;
	uint64_t n_as_long; /* at the same place, where that is known */
	uint64_t n_recorded, n_repeats; /* of the same call; those on the object before last */
	uint64_t by_same_waker_ns;
};

enum doing {
	DOING_UNKNOWN,
	DOING_WORK, /* running, or itself hindered */
	DOING_TIMED_SLEEP,
	DOING_NOTHING, /* waiting for work */
};

static bool is_free_sleep(const struct step *step)
{
	return step->spent == SPENT_BLOCKED && step->nature != NATURE_STALL;
}

static bool have_same_call(const struct step *a, const struct step *b)
{
	if (!a->sleep || !b->sleep)
		return !a->sleep && !b->sleep && !a->waker == !b->waker;
	return a->sleep->syscall ? a->sleep->syscall == b->sleep->syscall
				 : a->mechanism == b->mechanism;
}

static uint64_t futex_of(const struct timeline *timeline, const struct step *step)
{
	const struct wait_object *object = step_object(timeline, step);
	return object && object->kind == OBJECT_FUTEX ? object->id : 0;
}

static bool have_same_place(const struct timeline *timeline, const struct step *a,
			    const struct step *b)
{
	return have_same_call(a, b) && a->mechanism == b->mechanism && a->nature == b->nature &&
	       futex_of(timeline, a) == futex_of(timeline, b);
}

uint64_t habit_cycles(const struct timeline *timeline, const struct step *step)
{
	if (step->is_merged)
		return step_ns(step) / (2 * timeline->shortest_ns);
	return is_free_sleep(step) && interval_is_whole(&step->interval);
}

static struct habit habit_around(const struct timeline *timeline, const struct track *track,
				 const struct spell *spell)
{
	struct habit habit = { 0 };
	uint64_t futexes[2] = { 0 };
	uint64_t reach_ns =
		HABIT_REACH_SPELLS * MIN(spell->asleep_ns, HABIT_REACH_NS / HABIT_REACH_SPELLS);
	const struct step *last = spell->last, *end = track->steps + track->n_steps;
	for (const struct step *step =
		     track->steps + track_find(track, clock_minus(spell->range.from_ns, reach_ns));
	     step < end && step->interval.from_ns < spell->range.to_ns + reach_ns; step++) {
		uint64_t n_cycles = habit_cycles(timeline, step);
		if (n_cycles == 0 || (step >= spell->first && step <= last))
			continue;
		habit.n_cycles += n_cycles;
		*(step > last ? &habit.after_ns : &habit.before_ns) += step_ns(step);
		habit.n_after += step > last ? n_cycles : 0;
		if (step->is_merged || (last->sleep && !step->sleep))
			continue;

		bool is_here = have_same_place(timeline, step, last);
		habit.asleep_ns += step_ns(step);
		habit.here_ns += is_here ? step_ns(step) : 0;
		habit.n_as_long += (is_here || !last->sleep) &&
				   step_ns(step) > spell->asleep_ns / HABIT_AS_LONG_DIVISOR;
		if (!have_same_call(step, last))
			continue;
		habit.same_call_ns += step_ns(step);
		habit.by_same_waker_ns += step->waker == spell->waker ? step_ns(step) : 0;
		if (step->is_borrowed)
			continue;
		/* A condition variable alternates between two futexes. */
		uint64_t futex = futex_of(timeline, step);
		habit.n_recorded++;
		if (futex == futexes[0] || futex == futexes[1])
			habit.n_repeats++;
		else
			futexes[habit.n_recorded % 2] = futex;
	}
	return habit;
}

bool habit_outlives_its_like(const struct timeline *timeline, const struct thread *thread,
			     struct time_range range)
{
	if (!thread->task ||
	    thread->since_ns + range_ns(range) / HABIT_AS_LONG_DIVISOR < range.from_ns)
		return false;
	const char *name = thread_name(thread, range.to_ns) ?: "";
	const char *cgroup = thread_cgroup(thread, range.to_ns);
	uint64_t n_quick = 0, n_slow = 0, n_before = 0;
	for (size_t i = 0; i < timeline->n_tracks; i++) {
		const struct thread *other = timeline->tracks[i].thread;
		uint64_t end_ns = other->task ? other->task->end_ns : 0;
		if (other == thread || !end_ns || other->since_ns < timeline->range.from_ns ||
		    !text_equal(thread_cgroup(other, end_ns), cgroup) ||
		    !text_equal(thread_name(other, end_ns) ?: "", name))
			continue;
		bool is_quick = end_ns - other->since_ns < range_ns(range) / HABIT_AS_LONG_DIVISOR;
		/* Those that were stuck at the same time say nothing of what is usual. */
		n_slow += !is_quick && !time_range_touches(range, other->since_ns, end_ns);
		n_quick += is_quick;
		n_before += is_quick && end_ns < thread->since_ns &&
			    (threads_are_siblings(other, thread) ||
			     other->task->ppid == thread->task->ppid);
	}
	return n_before >= HABIT_CYCLES_MIN / 2 && n_quick >= HABIT_CYCLES_MIN &&
	       n_quick > 3 * n_slow;
}

/* What a thread was mostly doing, or else the one that it was waiting for. */
static enum doing doing_of(struct timeline *timeline, const struct thread *thread,
			   struct time_range range, const struct thread *asker)
{
	for (unsigned depth = 0; depth < WAKERS_FOLLOWED_MAX && thread != asker; depth++) {
		const struct track *track = timeline_track(timeline, thread);
		if (!track || !thread->traced)
			return DOING_UNKNOWN;
		uint64_t work_ns = 0, timed_ns = 0, longest_ns = 0;
		const struct step *longest = NULL;
		for (size_t i = track_find(track, range.from_ns);
		     i < track->n_steps && track->steps[i].interval.from_ns < range.to_ns; i++) {
			const struct step *step = &track->steps[i];
			uint64_t ns = range_ns(range_overlap(step_range(step), range));
			if (!is_free_sleep(step))
				work_ns += ns;
			else if ((!step->waker || step->is_inferred) &&
				 step->nature != NATURE_IDLE &&
				 (step->sleep || step->interval.waker.context != CONTEXT_SOFTIRQ))
				timed_ns += ns;
			else if (ns > longest_ns)
				longest = step, longest_ns = ns;
		}
		if (percent(work_ns, range_ns(range)) >= 50)
			return DOING_WORK;
		if (percent(work_ns + timed_ns, range_ns(range)) >= 50)
			return DOING_TIMED_SLEEP;
		if (!longest)
			return DOING_UNKNOWN;
		if (longest->nature == NATURE_IDLE || !longest->waker)
			break;
		range = range_overlap(step_range(longest), range);
		thread = longest->waker;
	}
	return DOING_NOTHING;
}

/* What is known of a spell, for the rules below. */
struct signs {
	bool has_habit, has_firm_habit, resumed, was_woken;
	bool odd_place; /* not where the thread rests */
	bool odd_length; /* far longer than is usual there */
	bool odd_waker;
	bool is_unique;
	bool has_own_habit; /* a firm one, and not only that of its like */
	bool is_polling;
	bool was_asked; /* its waker is the server that it asked, and has not rested since */
	bool was_long_poll;
	enum doing waker_doing;
};

static enum hindrance judge_reply(const struct step *last, const struct signs *signs)
{
	if (signs->was_long_poll)
		return HINDRANCE_NONE;
	if (signs->odd_length)
		return last->interval.open_end && !signs->has_firm_habit ? HINDRANCE_WEAK
									 : HINDRANCE_STRONG;
	return !signs->has_habit && (signs->waker_doing == DOING_WORK || signs->was_asked)
		       ? HINDRANCE_WEAK
		       : HINDRANCE_NONE;
}

/* Also for a sleep of which nothing is known but its waker. */
static enum hindrance judge_lock(const struct step *last, const struct signs *signs)
{
	if (!signs->has_habit)
		return signs->waker_doing == DOING_WORK ? HINDRANCE_WEAK : HINDRANCE_NONE;
	if (!signs->odd_length || signs->waker_doing == DOING_NOTHING)
		return HINDRANCE_NONE;
	if (!signs->was_woken)
		return last->mechanism == MECHANISM_LOCK && signs->odd_place &&
				       signs->has_firm_habit && signs->resumed
			       ? HINDRANCE_WEAK
			       : HINDRANCE_NONE;
	if (signs->odd_place)
		return last->mechanism == MECHANISM_LOCK ? HINDRANCE_STRONG : HINDRANCE_WEAK;
	return signs->odd_waker && signs->is_unique ? HINDRANCE_WEAK : HINDRANCE_NONE;
}

/* Builds, shells and supervisors wait for children of any length, as their job. */
static enum hindrance judge_child(const struct step *last, const struct signs *signs)
{
	if (!signs->odd_length ||
	    (last->interval.open_end && (!signs->has_firm_habit || signs->odd_place)))
		return HINDRANCE_NONE;
	bool is_plain =
		signs->has_own_habit && signs->is_unique && signs->resumed && !signs->is_polling;
	return is_plain ? HINDRANCE_STRONG : HINDRANCE_WEAK;
}

static enum hindrance judge_timer(const struct step *last, const struct signs *signs)
{
	return signs->odd_length && signs->is_unique && signs->resumed && signs->has_firm_habit
		       ? HINDRANCE_WEAK
		       : HINDRANCE_NONE;
}

static enum hindrance (*const judges[N_MECHANISMS])(const struct step *, const struct signs *) = {
	[MECHANISM_UNKNOWN] = judge_lock, [MECHANISM_LOCK] = judge_lock,
	[MECHANISM_REPLY] = judge_reply,  [MECHANISM_CHILD] = judge_child,
	[MECHANISM_TIMER] = judge_timer,
};

/* Whether the server answered only because another client had just brought it something. */
static bool passed_on_a_request(struct timeline *timeline, const struct spell *spell)
{
	const struct track *server = timeline_track(timeline, spell->waker);
	size_t at = server ? track_find(server, spell->range.to_ns - 1) : 0;
	uint64_t since_ns = clock_minus(spell->range.to_ns, timeline->min_stall_ns / 2);
	while (at-- > 0 && server->steps[at].interval.to_ns > since_ns) {
		const struct step *step = &server->steps[at];
		if (is_free_sleep(step) && step->sleep)
			return step->nature == NATURE_IDLE &&
			       step->waker != spell->last->interval.thread &&
			       (step->waker || step->interval.waker.context == CONTEXT_SOFTIRQ) &&
			       !limits_saw_retransmit(timeline, spell->range);
	}
	return false;
}

static struct signs signs_of(struct timeline *timeline, const struct track *track,
			     const struct spell *spell)
{
	struct habit habit = habit_around(timeline, track, spell);
	const struct step *last = spell->last;
	/* A flurry of sleeps as a thread starts is no habit. */
	bool may_learn_later = track->thread->since_ns < timeline->range.from_ns ||
			       last->mechanism == MECHANISM_REPLY;
	bool has_lasted =
		habit.before_ns + (may_learn_later ? habit.after_ns : 0) >= timeline->min_stall_ns;
	struct signs signs = {
		.has_habit = has_lasted && habit.n_cycles >= HABIT_CYCLES_MIN,
		.has_firm_habit = has_lasted && habit.n_cycles >= FIRM_CYCLES,
		.was_woken = spell->waker,
		.is_polling =
			last->sleep &&
			strstr(stack_set_text(&timeline->evidence->set, last->sleep->syscall) ?: "",
			       "epoll"),
		.resumed = habit.n_after >= 2,
		.is_unique = habit.n_as_long == 0,
		.odd_waker = percent(habit.by_same_waker_ns, habit.same_call_ns) < RARE_PERCENT,
	};
	/* Some queues make a new futex for each wait, so that none of them is the usual one. */
	bool objects_vary = percent(habit.same_call_ns, habit.asleep_ns) >= RESTING_PERCENT &&
			    futex_of(timeline, last) && 2 * habit.n_repeats < habit.n_recorded;
	signs.odd_length =
		signs.has_habit && percent(habit.n_as_long, habit.n_cycles) <= RARE_PERCENT;
	signs.odd_place = signs.has_habit && habit.asleep_ns && !objects_vary &&
			  percent(habit.here_ns, habit.asleep_ns) < RESTING_PERCENT;
	signs.has_own_habit = signs.has_firm_habit;
	if (!signs.has_habit && habit_outlives_its_like(timeline, track->thread, spell->range))
		signs.has_habit = signs.has_firm_habit = signs.resumed = signs.odd_length =
			signs.odd_place = true;
	if (spell->waker)
		signs.waker_doing = doing_of(timeline, spell->waker, spell->range, track->thread);
	if (spell->waker && last->mechanism == MECHANISM_REPLY) {
		signs.was_asked = !signs.has_habit &&
				  awaited_infer(timeline, last, spell->range) == spell->waker;
		signs.was_long_poll =
			signs.waker_doing != DOING_WORK && passed_on_a_request(timeline, spell);
	}
	return signs;
}

/* Whoever ends a wait that is retried is who all of its tries were waiting for. */
static void mark(const struct spell *spell, enum hindrance hindrance)
{
	const struct thread *waker = spell->waker;
	for (struct step *step = spell->last + 1; step-- > spell->first;) {
		if (!is_free_sleep(step))
			continue;
		step->is_inferred = !step->waker && waker == spell->waker && spell->is_inferred;
		waker = step->waker = step->waker ?: waker;
		step->hindrance = MAX(step->hindrance, hindrance);
		step->mechanism = spell->last->mechanism;
	}
}

static void judge_spell(struct timeline *timeline, const struct track *track, struct spell *spell,
			bool must_be_odd_place)
{
	const struct step *last = spell->last;
	if (spell->asleep_ns < 2 * timeline->min_stall_ns || last->nature != NATURE_AMBIGUOUS ||
	    spell->first->interval.open_start || !judges[last->mechanism])
		return;
	struct signs signs = signs_of(timeline, track, spell);
	bool is_last = spell->range.to_ns + timeline->min_stall_ns >
		       track->steps[track->n_steps - 1].interval.to_ns;
	if (must_be_odd_place && !(signs.odd_place && (signs.resumed || is_last)))
		return;
	if (!spell->waker && signs.odd_length &&
	    (signs.odd_place || last->mechanism != MECHANISM_LOCK)) {
		spell->waker = awaited_infer(timeline, last, spell->range);
		signs.was_woken = spell->is_inferred = spell->waker;
	}

	enum hindrance hindrance = judges[last->mechanism](last, &signs);
	/* An event loop that has asked, and had no answer. */
	if (spell->is_inferred && last->mechanism == MECHANISM_UNKNOWN) {
		spell->last->mechanism = MECHANISM_REPLY;
		hindrance = HINDRANCE_WEAK;
	}
	/* A thread that is done with its work parks for good, whatever the others do. */
	if (spell->is_inferred && last->mechanism == MECHANISM_LOCK && spell->first == last)
		hindrance = MIN(hindrance, HINDRANCE_WEAK);
	/* Go hands its threads round, so one that it has parked need not have had any work. */
	const struct wait_object *object = step_object(timeline, last);
	if (object && object->flags & OBJECT_PARKED)
		hindrance = signs.has_own_habit && signs.is_unique && signs.resumed
				    ? MIN(hindrance, HINDRANCE_WEAK)
				    : HINDRANCE_NONE;
	/* A runtime stops a thread wherever it happens to be. */
	if (spell->waker && threads_are_siblings(spell->waker, track->thread) &&
	    signs.waker_doing == DOING_WORK &&
	    known_as_collector(thread_name(spell->waker, spell->range.to_ns)))
		hindrance = HINDRANCE_STRONG;
	if (hindrance)
		mark(spell, hindrance);
}

static struct spell spell_of(struct step *step)
{
	return (struct spell){ step, step, step_range(step), step_ns(step), step->waker };
}

/* A long sleep, with the timeouts of the same call that led up to it. */
static struct spell with_earlier_tries(const struct timeline *timeline, const struct track *track,
				       struct step *last)
{
	struct spell spell = spell_of(last);
	for (struct step *step = last; step-- > track->steps;) {
		if (spell.range.from_ns - step->interval.to_ns > timeline->min_stall_ns / 4)
			break;
		if (!is_free_sleep(step) || step_ns(step) < NS_PER_MS)
			continue;
		if (step->waker || !step->sleep || !have_same_call(step, last) ||
		    futex_of(timeline, step) != futex_of(timeline, last) ||
		    step_ns(step) < timeline->min_stall_ns || step->interval.open_start)
			break;
		spell.first = step;
		spell.range.from_ns = step->interval.from_ns;
		spell.asleep_ns += step_ns(step);
	}
	return spell;
}

/* Whether a sleep is too slight to end a spell at another place. */
static bool is_passing(const struct step *step)
{
	return step_ns(step) < (step->sleep && !step->is_borrowed ? 2 : 10) * NS_PER_MS;
}

static void judge_spells(struct timeline *timeline, struct track *track)
{
	struct spell spell = { 0 };
	struct step *end = track->steps + track->n_steps;
	for (struct step *step = track->steps; step < end; step++) {
		if (!is_free_sleep(step))
			continue;
		/* A quick answer is progress. A lock that changes hands need not be. */
		bool was_answered = spell.first && spell.waker &&
				    spell.last->mechanism != MECHANISM_LOCK &&
				    step_ns(spell.last) < timeline->min_stall_ns / 4;
		bool continues =
			spell.first && !was_answered && have_same_place(timeline, step, spell.last);
		/* The last try of a timed wait is cut short, and often too short to be recorded. */
		if (spell.first && !continues && !was_answered && is_passing(step)) {
			if (!spell.waker &&
			    step->interval.from_ns - spell.range.to_ns < 10 * NS_PER_MS)
				spell.waker = step->waker;
			continue;
		}
		if (continues) {
			spell.last = step;
			spell.waker = step->waker;
			spell.range.to_ns = step->interval.to_ns;
			spell.asleep_ns += step_ns(step);
			continue;
		}
		if (spell.first != spell.last)
			judge_spell(timeline, track, &spell, true);
		spell = spell_of(step);
	}
	if (spell.first != spell.last)
		judge_spell(timeline, track, &spell, true);
}

static void judge_long_sleeps(struct timeline *timeline, struct track *track)
{
	items_foreach(step, track->steps, track->n_steps) {
		if (step->spent != SPENT_BLOCKED || step_ns(step) < timeline->min_stall_ns / 2)
			continue;
		if (step->nature == NATURE_STALL && !step->waker) {
			step->waker = awaited_infer(timeline, step, step_range(step));
			step->is_inferred = step->waker;
		} else if (!step->hindrance) {
			struct spell spell = with_earlier_tries(timeline, track, step);
			judge_spell(timeline, track, &spell, false);
		}
	}
}

struct track *habit_track(struct timeline *timeline, const struct thread *thread)
{
	struct track *track = timeline_track(timeline, thread);
	if (track && !track->is_judged) {
		track->is_judged = true;
		judge_spells(timeline, track);
		judge_long_sleeps(timeline, track);
	}
	return track;
}
