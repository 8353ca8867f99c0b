/*
 * A record queue is the stack thread's copy of what one ring has delivered. Each is in time order
 * by itself; a round merges all that they hold up to some moment.
 *
 * That moment is read before the rings are. A record that is being written just then comes a round
 * late, but no sample that depends on it can be earlier: mmap() returns only after its record is in
 * the ring.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/perf/perf_record.h"
#include "daemon/perf/perf_ring.h"

enum record_queue_kind {
	QUEUE_MAPPINGS,
	QUEUE_SAMPLES,
	QUEUE_WAITS,
};

/* Set the first three fields, and zero the rest. */
struct record_queue {
	enum record_queue_kind kind;
	int32_t cpu;
	struct perf_ring *ring; /* borrowed; NULL for waits */

	struct buffer records;
	size_t done_bytes; /* of `records` */
	uint64_t last_time_ns; /* of the latest record that has been ordered */
	bool is_damaged;

	/* For whoever handles the records. */
	uint64_t total_weight, last_sample_ns, throttled_ns;
	struct gap overrun, throttling;
	struct record_queue *next;
};

struct merge_entry {
	uint64_t time_ns;
	size_t serial;
	struct record_queue *queue;
	size_t offset, size;
};

/* Zero-initialise to start. */
struct merge_round {
	struct merge_entry *entries;
	size_t n_entries, capacity;
};

/* Drops what has been handled. Not during a round. */
void record_queue_compact(struct record_queue *queue);

/* The records that have not been handled. */
struct reader record_queue_rest(const struct record_queue *queue);

/*
 * Lists the records of all the queues up to `until_ns`, in time order. RECORD_RING_FULL stands
 * where the loss begins. A queue may grow during the round, but must not be compacted.
 */
void merge_round_plan(struct merge_round *round, struct record_queue *queues, uint64_t until_ns);

/* Gives an entry's bytes, valid until its queue grows, and counts them as handled. */
struct reader merge_round_take(const struct merge_round *round, size_t index);
