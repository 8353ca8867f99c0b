/* What the daemon and the programs that record sleeps share. */
#pragma once

#include "common/perf/sleep_record.h"

#define SLEEP_SLOTS 16
#define SLEEP_NOTES_MAX 16384

/* With --off-cpu: the stacks on which a thread last blocked. */
struct sleep_note {
	__u64 since_ns;
	__u32 kernel_bytes, user_bytes;
	__u64 kernel[SLEEP_KERNEL_DEPTH], user[SLEEP_USER_DEPTH];
};

struct sleep_slot {
	__u64 min_wait_ns; /* of --off-cpu */
	__u64 n_lost; /* for lack of room in its ring or its notes */
	__u64 n_skipped[SLEEP_CLASSES]; /* past the budget */
};

/* The budget of each CPU, in sleeps a second of each class, and how far ahead it may be spent. */
#define SLEEP_LONG_SUSPECT_RATE 100
#define SLEEP_OTHER_RATE 50
#define SLEEP_BURST_NS 3000000000ULL

/* Of the threads that are asleep when a file is cut. */
#define PENDING_CLASS_MAX 4096
#define PENDING_PROCESS_MAX 1024

/* Processes share out a budget by their pid, so that none takes all of it. */
#define SLEEP_SHARES 32

/* What a run of the iterator is asked for. The daemon zeroes the counts. */
struct pending_request {
	__u64 at_ns;
	__u32 slot;
	__u32 n_taken[2], n_taken_by_share[2][SLEEP_SHARES];
};

struct sleep_control {
	__u32 stalls_slots, off_cpu_slots;
	__u64 watched_since_ns; /* earlier stamps are stale */
	struct sleep_slot slots[SLEEP_SLOTS];
	struct pending_request pending;
};
