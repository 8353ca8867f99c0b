/*
 * A stretch of a trace in memory, as each thread's steps in time order, with the evidence for its
 * sleeps attached. Memory is bounded: where there would be too many steps, the shortest are merged.
 */
#pragma once

#include "client/explain/known_functions.h"
#include "client/model/query.h"

#define TIMELINE_STEPS_MAX 1000000

/* How sure it is that a step kept its thread from work that it had. */
enum hindrance {
	HINDRANCE_NONE,
	HINDRANCE_WEAK,
	HINDRANCE_STRONG,
};

struct step {
	struct interval interval;
	const struct stack_sample *sleep; /* its record, or that of a like sleep nearby; or NULL */
	const struct thread *waker; /* the task that ended it; NULL for an interrupt or nobody */
	uint8_t spent; /* an enum spent */
	uint8_t mechanism, nature, hindrance;
	bool is_merged; /* a "run" that stands for many short steps of any kind */
	bool seems_throttled; /* in a file without the kernel's word on that */
	bool is_inferred; /* `waker` is who it seems to have been waiting for */
	bool is_borrowed; /* `sleep` is another sleep's */
};

struct track {
	const struct thread *thread;
	struct step *steps;
	size_t n_steps;
	bool is_classified, is_judged;
};

struct timeline {
	struct model *model;
	struct evidence *evidence;
	struct time_range range;
	uint64_t shortest_ns; /* steps below this were merged */
	uint64_t min_stall_ns;
	struct track *tracks; /* sorted by thread_compare() */
	size_t n_tracks;
	bool failed; /* memory ran out */

	struct interval *idle; /* the CPUs' runs of the idle task, by their start */
	size_t n_idle;

	struct step *steps;
	struct id_map known_sleeps, known_wakers; /* by stack */
};

/* Loads the range, and enough on each side to learn habits from. */
_must_check_ int timeline_load(struct timeline *timeline, struct model *model,
			       struct time_range range, uint64_t min_stall_ns, struct error *err);
void timeline_deinit(struct timeline *timeline);

/* A thread's track with its steps classified, or NULL if it has none. */
struct track *timeline_track(struct timeline *timeline, const struct thread *thread);

/* The index of the first step that ends after that time. */
size_t track_find(const struct track *track, uint64_t ts_ns);

static inline uint64_t step_ns(const struct step *step)
{
	return interval_ns(&step->interval);
}

static inline struct time_range step_range(const struct step *step)
{
	return (struct time_range){ step->interval.from_ns, step->interval.to_ns };
}

static inline uint64_t range_ns(struct time_range range)
{
	return range.to_ns > range.from_ns ? range.to_ns - range.from_ns : 0;
}

static inline struct time_range range_overlap(struct time_range a, struct time_range b)
{
	return (struct time_range){ MAX(a.from_ns, b.from_ns), MIN(a.to_ns, b.to_ns) };
}

static inline unsigned percent(uint64_t part, uint64_t whole)
{
	return whole ? (unsigned)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

static inline bool thread_is_kernel(const struct thread *thread)
{
	return thread->task && thread->task->is_kthread;
}

static inline bool threads_are_siblings(const struct thread *a, const struct thread *b)
{
	return thread_pid(a) && thread_pid(a) == thread_pid(b);
}

/* "" if unknown. */
static inline const char *thread_cgroup(const struct thread *thread, uint64_t ts_ns)
{
	return (thread->task ? task_history_at(&thread->task->cgroups, ts_ns) : NULL) ?: "";
}

/* NULL if it has none. */
static inline const struct wait_object *step_object(const struct timeline *timeline,
						    const struct step *step)
{
	return step->sleep ? stack_set_object(&timeline->evidence->set, step->sleep->object) : NULL;
}

static inline const char *step_object_text(const struct timeline *timeline, const struct step *step,
					   enum object_text which)
{
	const struct wait_object *object = step_object(timeline, step);
	return object ? stack_set_text(&timeline->evidence->set, object->texts[which]) : NULL;
}
