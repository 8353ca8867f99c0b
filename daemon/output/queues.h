/*
 * The threads that write traces and see to the spool. Each queue has one that starts with the
 * daemon, so a trace can be saved, and root can take a snapshot, when the host has no pids left.
 */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/jobs/jobs.h"

enum output_queue {
	QUEUE_SAVES, /* to the spool */
	QUEUE_ROOT, /* to root's descriptors, but for streams */
	QUEUE_CLIENTS, /* the rest, which a reader can hold for as long as it likes */
	QUEUE_SPOOL_READS,
	QUEUE_SPOOL_UPKEEP,
	N_OUTPUT_QUEUES,
};

struct output_queues {
	struct job_queue *of[N_OUTPUT_QUEUES];
};

_must_check_ int output_queues_start(struct daemon *daemon, struct error *err);
/* False if a job still runs, and may use the spool. */
_must_check_ bool output_queues_finish(struct daemon *daemon);

/* These two return at once. Where the spool has hung for long, they may do nothing. */

/* spool_tidy(), and the announcement of what it kept. It takes `resumed`. */
void spool_tidy_soon(struct daemon *daemon, struct buffer *resumed);
void spool_expire_soon(struct daemon *daemon, const char *session, uint64_t keep_ns);
