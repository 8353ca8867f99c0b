/*
 * What an analysis can ask of a model.
 *
 *   the states of all threads and CPUs     schedule_scan()
 *   the states of a few threads, summed    activities_measure()
 *   who woke whom                          the `waker` of a block
 *   calls, interrupts, requests, reclaim   pairs_scan()
 *   stacks                                 stack_totals_load() summed, evidence_load() one by one
 *   counters                               evidence_load(), resident_memory_scan()
 *   spans                                  spans_visit()
 *   who a thread is, and its labels        threads.h; group_table.h adds up by them
 *   what is missing                        gaps.h, model_knows()
 *   anything else, in time order           fact_stream.h
 *
 * Each streams the file, and answers the same for any number of threads. A `_scan` calls its
 * observer on several threads and in no order; a `_visit` calls on the caller's thread. None fails
 * on a damaged chunk: it marks it, and the caller of the analysis starts again with a gap there.
 */
#pragma once

#include "client/base/top_n.h"
#include "client/model/evidence.h"
#include "client/model/stack_totals.h"
#include "common/spans/span.h"

/*
 * States. A run lasts from one switch on a CPU to the next. A wait lasts from a wake-up, a birth or
 * a preemption to the switch in. A block lasts from the switch out to the wake-up. Time inside a
 * gap belongs to no interval.
 */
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
	uint8_t state; /* of a block; of a whole run, that in which it left the CPU */
	/* The trace, or a gap in it, hides that end: the interval lasted at least this long. */
	bool open_start, open_end;
	/*
	 * A block whose wake-up came just before the switch out, so that the thread never slept.
	 * Perfetto takes it for a sleep, and so do the totals of `report sched`.
	 */
	bool woken_early;
	bool continued; /* a run that began under another tid, which an exec took from it */
	bool preempted; /* a wait that began with the thread on `queue_cpu` */
	bool realtime, low_priority; /* of a run or a wait */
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

#define ACTIVITY_COLUMNS 60
#define ACTIVITIES_MAX 64

enum spent {
	SPENT_RUNNING,
	SPENT_RUNNABLE,
	SPENT_BLOCKED,
	N_SPENT,
};

/* How one thread spent a stretch of time. */
struct activity {
	/* The question. */
	const struct thread *thread;
	struct time_range range;
	struct time_range axis; /* what the columns divide; empty for none */

	/* The answer. What the three times leave of the range is unknown. */
	uint64_t spent_ns[N_SPENT];
	uint64_t columns_ns[ACTIVITY_COLUMNS][N_SPENT];
};

/* Answers up to ACTIVITIES_MAX questions in one scan. */
_must_check_ int activities_measure(struct model *model, struct activity *activities, size_t n,
				    struct error *err);

uint64_t activity_known_ns(const struct activity *activity);

/* Beginnings that wait for their end. Further ones are ignored. */
#define PAIRS_OPEN_MAX 262144
#define PAIR_NAME_BYTES 48

/*
 * A fact that begins something, with the one that ends it. A pair with a gap inside is dropped,
 * since its ends may not belong together.
 */
struct pair {
	const struct thread *thread; /* who began it */
	struct fact begin, end; /* without their texts */
	char name[PAIR_NAME_BYTES]; /* of an interrupt */
	/*
	 * For a block request, `begin` is its issue. This is when it was queued, if that was seen.
	 */
	uint64_t queued_ns;
};

static inline uint64_t pair_ns(const struct pair *pair)
{
	return pair->end.ts_ns - pair->begin.ts_ns;
}

/* A total order, longest first, for qsort() and struct top_n. */
int pair_compare_length(const void *left, const void *right);

/* As an interval_observer. */
struct pair_observer {
	void *userdata;
	size_t worker_bytes;
	bool (*see)(void *userdata, void *worker, const struct pair *pair);
	bool (*finish)(void *userdata, void *worker);
	void (*deinit)(void *worker);
};

/* Shows the observer each pair of these kinds that ends within `range`. */
_must_check_ int pairs_scan(struct model *model, struct time_range range, uint32_t kinds,
			    const struct pair_observer *observer, struct error *err);

/* `totals` starts zeroed. BY_DEFAULT puts everything into one group, which has no name. */
_must_check_ int stack_totals_load(struct stack_totals *totals,
				   const struct report_request *request, enum chunk_kind kind,
				   enum group_by by, struct symbolizer *symbolizer,
				   struct error *err);

/*
 * Appends sorted lines of "outer;...;leaf WEIGHT", or nothing if there are none. The weight is a
 * number of samples for CHUNK_SAMPLES, and microseconds for CHUNK_OFF_CPU. With request->by, the
 * thread's, process's or unit's name comes first. Names hold no `;` and no control character.
 */
_must_check_ int profile_folded(const struct report_request *request, struct symbolizer *symbolizer,
				enum chunk_kind kind, struct buffer *out, struct error *err);

/* The kernel reports a kind of memory only when it changes; until then it is unknown. */
struct resident_memory_observer {
	void *userdata;
	/*
	 * These are called one at a time, in time order, and give false when memory is out.
	 * `thread` is the process's main one.
	 */
	bool (*change)(void *userdata, const struct thread *thread, uint64_t ts_ns,
		       enum rss_member member, int64_t by_bytes);
	bool (*oom_kill)(void *userdata, const struct thread *victim, uint64_t ts_ns);
};

/* Also reports what came shortly before `range`. Without `change`, reads only the kills. */
_must_check_ int resident_memory_scan(struct model *model, struct time_range range,
				      const struct resident_memory_observer *observer,
				      struct error *err);

/*
 * Calls `visit` for each span, in file order, which is roughly that of their ends. Its strings last
 * for the call. A negative result ends the walk and is returned.
 */
_must_check_ int spans_visit(const struct trace_file *file,
			     int (*visit)(const struct span *span, void *userdata), void *userdata,
			     struct error *err);

/* Zero-initialise to start. Equal strings are equal pointers. */
struct span_list {
	struct span *spans; /* by start, and the longer first */
	size_t n_spans, capacity;
	struct interner strings;
};

/* Loads those of every kind that touch the range. A span may begin before the file does. */
_must_check_ int span_list_load(struct span_list *list, const struct trace_file *file,
				struct time_range range, struct error *err);
void span_list_deinit(struct span_list *list);

struct span_provider {
	char name[SPAN_PROVIDER_MAX + 1], version[SPAN_VERSION_MAX + 1];
	uint64_t n_spans; /* with instants and counters' values */
};

/* Zero-initialise to start. */
struct span_providers {
	struct span_provider *providers; /* by name and version */
	size_t n_providers, capacity;
	uint64_t n_dropped; /* messages that were lost, of any provider */
};

_must_check_ int span_providers_load(struct span_providers *providers,
				     const struct trace_file *file, struct error *err);
void span_providers_deinit(struct span_providers *providers);
