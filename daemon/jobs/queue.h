/* What the files of this folder share. The functions need the queue's lock. */
#pragma once

#include <pthread.h>

#include "daemon/jobs/jobs.h"

struct worker {
	struct job_queue *queue;
	bool exists, is_given_up;
	struct job *job; /* only to be compared, but by its thread: `run` may free it */
	_Atomic int32_t tid; /* of whoever runs its job; 0 while a wrap starts or ends */
	uint64_t started_ns, key; /* of its job; zeros without one */
};

struct job_queue {
	struct job_queue_setup setup;
	struct job_queue *next;

	pthread_mutex_t lock; /* over the rest, and the jobs' own part */
	pthread_cond_t changed, ran;
	struct jobs *jobs; /* NULL once it is finished */
	struct job *first, *last; /* those that wait */
	struct job *first_awaited, *last_awaited; /* those whose `done` is still to be called */
	size_t n_jobs, n_threads;
	uint64_t n_refused, n_timed_out, refused_thread_ns;
	bool is_abandoned; /* its last thread frees it */
	struct worker workers[];
};

bool queue_add(struct job_queue *queue, struct job *job);
void queue_stop_waiting(struct job_queue *queue, struct job *job);
void queue_stop_awaiting(struct job_queue *queue, struct job *job);
/* Starts a thread if one is due, and returns when to look again. */
uint64_t queue_grow(struct job_queue *queue);
