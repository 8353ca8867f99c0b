/*
 * Pairs the messages of all senders into spans. It keeps what is open on each thread and in each
 * process, and bills each user for the rate and the memory, so that no user's excess is another's
 * loss. Where messages were lost it gives up on what was open, rather than pair the wrong halves.
 * It is not thread-safe, and touches the system only through its hooks.
 */
#pragma once

#include <sys/types.h>

#include "common/base/clock.h"
#include "common/spans/span.h"

#define TRACKER_DEPTH_MAX 64
#define TRACKER_USER_MAX_BYTES (4 * MIB)
#define TRACKER_MAX_BYTES (16 * MIB)

/* A span, and what only the daemon knows of it. */
struct span_record {
	struct span span;
	uid_t uid;
	uint64_t heard_ns; /* when we read its beginning */
};

struct span_sender {
	int32_t pid;
	uid_t uid;
	uint64_t sent_ns, booted_realtime_ns; /* as in struct span_clock */
};

struct tracker_counts {
	uint64_t n_received;
	uint64_t n_over_rate, n_over_limit, n_by_sender; /* dropped */
	uint64_t n_malformed, n_unmatched, n_bad_times;
};

struct tracker_hooks {
	/* False if there is no room. A user who `is_heavy` is near the rate limit. */
	bool (*emit)(const struct span_record *record, bool is_heavy, void *userdata);
	/* As in thread_ids.h. */
	int32_t (*translate)(int32_t pid, int32_t own_tid, uint64_t *cost);
	bool (*is_alive)(int32_t pid, int32_t tid);
	void *userdata;
	/* Optional; as clock_read_offsets(). */
	bool (*read_offsets)(int32_t pid, struct clock_offsets *ret);
};

struct tracker;
struct tracker *tracker_new(struct tracker_hooks hooks, uint64_t rate_per_second);
void tracker_free(struct tracker *tracker);
void tracker_set_rate(struct tracker *tracker, uint64_t rate_per_second);

/* False if it was past its user's limits. `is_whole` is false if its end was cut off. */
bool tracker_take(struct tracker *tracker, const struct span_sender *sender, const void *bytes,
		  size_t size, bool is_whole, uint64_t now_ns);

/*
 * Bills the sender of the datagram that was just taken for the CPU time that it cost. A microsecond
 * counts as a message, so a rate also bounds our work, on the slowest machine too.
 */
void tracker_bill_time(struct tracker *tracker, const struct span_sender *sender, uint64_t cpu_ns);

/* Emits a SPAN_DROPPED for each process that has lost messages since the last call. */
void tracker_report_drops(struct tracker *tracker);

/* About once a second: ends what dead threads and processes left open, and forgets them. */
void tracker_sweep(struct tracker *tracker, uint64_t now_ns);

/* Each open span, as unfinished and ending at `now_ns`; on one thread the inner come first. */
void tracker_visit_open(const struct tracker *tracker, uint64_t now_ns,
			void (*visit)(const struct span_record *record, void *userdata),
			void *userdata);

/* Opens again a span that an earlier daemon's visit gave. On one thread the outer come first. */
void tracker_reopen(struct tracker *tracker, const struct span_record *record, uint64_t now_ns);

const struct tracker_counts *tracker_counts(const struct tracker *tracker);
size_t tracker_size_bytes(const struct tracker *tracker);
