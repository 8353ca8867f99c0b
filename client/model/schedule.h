/*
 * What each thread and CPU was doing, as intervals. A run lasts from one switch on a CPU to the
 * next. A wait lasts from a wake-up, a birth or a preemption to the switch in. A block lasts from
 * the switch out to the wake-up. Time inside a gap belongs to no interval.
 */
#pragma once

#include "client/model/model.h"

enum interval_kind {
	INTERVAL_RUN, /* the idle task's too */
	INTERVAL_WAIT,
	INTERVAL_BLOCK,
	N_INTERVAL_KINDS,
};

/* Who ended a block. */
struct waker {
	int32_t tid;
	uint16_t cpu;
	uint8_t context; /* an enum context; CONTEXT_UNKNOWN if no wake-up was seen */
};

struct interval {
	const struct thread *thread;
	uint64_t from_ns, to_ns; /* clipped to the range of the scan */
	struct time_range extent; /* not clipped */
	uint8_t kind;
	uint8_t state; /* of a block */
	/* The trace, or a gap in it, hides that end: the interval lasted at least this long. */
	bool open_start, open_end;
	/*
	 * A block whose wake-up came just before the switch out, so that the thread never slept.
	 * Perfetto takes it for a sleep, and so do the totals of `report sched`.
	 */
	bool woken_early;
	bool preempted; /* a wait that began with the thread on `queue_cpu` */
	bool realtime; /* of a run or a wait */
	int16_t cpu; /* where it ran, ran next or ran last; or -1 */
	int16_t queue_cpu; /* of a wait: where it was preempted, or last ran; or -1 */
	struct waker waker;
};

static inline uint64_t interval_ns(const struct interval *interval)
{
	return interval->to_ns - interval->from_ns;
}

static inline bool interval_is_whole(const struct interval *interval)
{
	return !interval->open_start && !interval->open_end;
}

static inline bool interval_is_runnable(const struct interval *interval)
{
	return interval->kind == INTERVAL_WAIT || interval->woken_early;
}

/* A total order, longest first, for qsort() and struct top_n. */
int interval_compare_length(const void *left, const void *right);

/* Intervals come in no particular order, to several workers, which start zero-initialised. */
struct interval_observer {
	void *userdata;
	size_t worker_bytes;
	/* False when memory is out. */
	bool (*see)(void *userdata, void *worker, const struct interval *interval);
	/* Adds up one worker's results, on the caller's thread. False when memory is out. */
	bool (*finish)(void *userdata, void *worker);
	void (*deinit)(void *worker); /* optional */
	bool skips_sleeps; /* it has no use for interruptible ones, a third of all intervals */
};

/* Shows the observer each interval that touches `range`, clipped to it. Also learns seen_name. */
_must_check_ int schedule_scan(struct model *model, struct time_range range,
			       const struct interval_observer *observer, struct error *err);
