/*
 * Tells stalls from idleness among the sleeps that could be either, such as those on a futex or a
 * socket. A sleep is judged against its thread's habit, and by what its waker was doing.
 */
#pragma once

#include "client/explain/timeline.h"

/* A thread has a habit once it has gone round its loop this often. */
#define HABIT_CYCLES_MIN 4
/* Another sleep or run is "as long" from this fraction of the length up. */
#define HABIT_AS_LONG_DIVISOR 3

/* A thread's track with the `hindrance` of all its steps settled, or NULL if it has none. */
struct track *habit_track(struct timeline *timeline, const struct thread *thread);

/*
 * Whether the thread was made for one piece of work, which began about when `range` does, and its
 * like usually finish theirs in a small part of that time.
 */
bool habit_outlives_its_like(const struct timeline *timeline, const struct thread *thread,
			     struct time_range range);

/* How many turns of its loop a step ends or holds. */
uint64_t habit_cycles(const struct timeline *timeline, const struct step *step);
