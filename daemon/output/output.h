/*
 * An output writes one trace file from a ring, as a job, so that a slow disk or reader holds up
 * nothing else. The control thread feeds it batches, and hears from it once, at the end.
 */
#pragma once

#include "common/trace/chunk_trim.h"
#include "daemon/core/daemon.h"
#include "daemon/store/ring.h"
#include "daemon/store/spool.h"

/* How far a stream's reader may fall behind. */
#define OUTPUT_BACKLOG_MAX_BYTES (64 * MIB)

struct output_plan {
	Tracedd__Header *header; /* the output takes it */
	struct buffer catalog; /* as packets; the output takes it */
	struct clock_watch clock_watch;

	struct ring *ring;
	uint64_t from_offset, end_offset; /* the end is UINT64_MAX for a stream */
	struct time_range range;
	/*
	 * If not 0: the rotated files end at this time, and have no chunk from this offset on. Such
	 * a chunk is not cut at the start of `range`.
	 */
	uint64_t rotated_ns, unseen_offset;
	/*
	 * If not empty: take this range, which precedes `range`, from the session's saved traces.
	 */
	struct time_range earlier;
	struct gap gap; /* written first, if it has a reason */
	struct chunk *extra; /* a list for this file alone; the output takes it */
	bool lacks_events; /* of the ring, it takes only sleeps and the stalls preset's readings */

	int fd; /* duplicated; or -1 for the spool */
	char spool_id[SPOOL_ID_BYTES];
	mode_t spool_mode;
	struct spool_limits spool_limits;
	/* If not 0: a failure is tried again until this time, and the ring's stretch stays pinned.
	 */
	uint64_t retry_until_ns;
	bool is_stored; /* the next daemon would write it, so a restart need hardly wait */
	bool may_exist; /* the previous daemon was writing it, and may have finished */
};

struct output_result {
	int code; /* 0, or a negative errno that `error` describes */
	struct error error;
	struct trace_totals totals;
	struct time_range range;
	uint64_t cpu_ns; /* of its thread */
	bool lacks_events; /* as in the plan */
	bool has_holes; /* the saved traces did not cover all of `earlier` */
	bool has_skipped_spool; /* it hangs, so `earlier` was left out */
	bool existed; /* nothing was written; of the totals, only the size is known */
	bool is_left_to_successor; /* it failed, but the next daemon will write it */
	const char *spool_id; /* "" if it went to a descriptor */
};

/* Runs on the control thread. The output is freed afterwards. */
typedef void (*output_handler)(const struct output_result *result, void *userdata);

struct output;

/* Its memory counts against `user`. `handler` may be NULL. */
_must_check_ int output_start(struct daemon *daemon, struct output_plan *plan, uid_t user,
			      output_handler handler, void *userdata, struct output **ret,
			      struct error *err);

struct output_batch {
	struct buffer meta; /* packets that go first */
	uint64_t end_offset; /* then the ring up to here */
	uint64_t settled_ns; /* then, if not 0, a mark for live readers */
	uint64_t closing_ns; /* then, if not 0, the end of the file */
};

/* Copies the batch. */
void output_feed(struct output *output, const struct output_batch *batch);

/* The output ends as soon as it can, and its handler gets this error. */
void output_abort(struct output *output, const struct error *why);
/* The handler will not be called. The output ends as soon as it can. */
void output_cancel(struct output *output);

/* Why the last try failed, or NULL if none has. */
const struct error *output_last_failure(const struct output *output);

/*
 * Each tick: tries again where that is due, and ends the outputs that hold more evicted memory than
 * they may, or whose reading of the spool hangs.
 */
void outputs_tick(struct daemon *daemon);
/* The handlers that would be given this will not be called. Their outputs go on. */
void outputs_detach(struct daemon *daemon, const void *userdata);
/* As the daemon stops: runs the event loop until all have ended, or have had their time. */
void outputs_finish(struct daemon *daemon);

/* Refuses a descriptor to which the daemon must not write with its own privileges. */
_must_check_ int output_check_fd(int fd, struct error *err);
