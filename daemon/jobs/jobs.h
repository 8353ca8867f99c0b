/*
 * A thread that runs jobs in order, for work that may wait on a disk, the journal or another
 * process. Whoever adds a job never waits for one.
 */
#pragma once

#include "common/base/error.h"

struct job {
	/* It frees the job. `is_last` says that no other is waiting. */
	void (*run)(struct job *job, bool is_last);
	struct job *next;
};

struct job_queue;

/* `name` is a constant, for the thread. */
_must_check_ int job_queue_new(const char *name, size_t max_jobs, struct job_queue **ret,
			       struct error *err);

/* False if the queue is full; the job is then still the caller's. */
_must_check_ bool job_queue_add(struct job_queue *queue, struct job *job);

/*
 * Waits that long for the jobs to end, and frees the queue, which may be NULL. False if they have
 * not: the thread then lives on, and all that its jobs use must be left alone.
 */
_must_check_ bool job_queue_finish(struct job_queue *queue, uint64_t patience_ns);
