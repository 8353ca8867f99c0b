/*
 * A lane is the stack thread's copy of what one ring has delivered. Each is in time order by
 * itself; a round merges all that they hold up to some moment.
 *
 * That moment is read before the rings are. A record that is being written just then comes a round
 * late, but no sample that depends on it can be earlier: mmap() returns only after its record is in
 * the ring.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/perf/perf_record.h"
#include "daemon/perf/perf_ring.h"

enum lane_kind {
	LANE_MAPPINGS,
	LANE_SAMPLES,
	LANE_WAITS,
};

/* Set the first three fields, and zero the rest. */
struct lane {
	enum lane_kind kind;
	int32_t cpu;
	struct perf_ring *ring; /* borrowed; NULL for waits */

	struct buffer records;
	size_t done_bytes; /* of `records` */
	uint64_t last_time_ns; /* of the latest record that has been ordered */
	bool is_damaged;

	/* For whoever handles the records. */
	uint64_t total_weight, last_sample_ns, throttled_ns;
	struct gap overrun, throttling;
	struct lane *next;
};

struct lane_entry {
	uint64_t time_ns;
	size_t serial;
	struct lane *lane;
	size_t offset, size;
};

/* Zero-initialise to start. */
struct lane_round {
	struct lane_entry *entries;
	size_t n_entries, capacity;
};

/* Drops what has been handled. Not during a round. */
void lane_compact(struct lane *lane);

/* The records that have not been handled. */
struct reader lane_rest(const struct lane *lane);

/*
 * Lists the records of all the lanes up to `until_ns`, in time order. RECORD_RING_FULL stands where
 * the loss begins. A lane may grow during the round, but must not be compacted.
 */
void lane_round_plan(struct lane_round *round, struct lane *lanes, uint64_t until_ns);

/* Gives an entry's bytes, valid until its lane grows, and counts them as handled. */
struct reader lane_round_take(const struct lane_round *round, size_t index);
