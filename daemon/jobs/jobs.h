/*
 * Work that may wait on a disk, /proc, a name service, the journal or another process. Whoever adds
 * a job never waits for it.
 *
 * Each thing that can hang gets a queue, and each queue has threads of its own, so a hang in one
 * cannot reach another. Some of those threads start with the queue, and it works with these when
 * the host has no pids left. While all of them are held in slow jobs, it starts more, up to a
 * limit. Jobs with the same key run one at a time and in order, so one file, process or user that
 * hangs holds one thread, however often it is asked for.
 *
 * A job may outlive its deadline, its owner and the daemon's loop. So `run` uses only what the job
 * itself holds, or what is never freed unless job_queue_finish() has returned true.
 *
 * Any thread may add or run a job. All else is for the control thread.
 */
#pragma once

#include <systemd/sd-event.h>

#include "common/base/error.h"

/* Part of a larger struct, which the hooks find with container_of(). Only `run` is needed. */
struct job {
	/* On one of the queue's threads. Without `done` and `free`, it may free or reuse the job.
	 */
	void (*run)(struct job *job);
	/*
	 * From the event loop, once, unless the job is cancelled or its queue is finished first.
	 * With 0, `run` has returned. With -ETIMEDOUT it will never start or has not returned, and
	 * what it writes must be left alone.
	 */
	void (*done)(struct job *job, int code);
	/* When both are over, on any thread. It must not wait. job_free() suits a first member. */
	void (*free)(struct job *job);
	uint64_t patience_ns; /* from being added until `done` gets -ETIMEDOUT; 0 is for ever */
	uint64_t key; /* 0 is none */
	bool is_killable; /* SIGKILL ends all its waits, so it does without the queue's `wrap` */

	bool is_last; /* for `run`: no other job was waiting when this one started */

	/* The queue's. */
	struct job_queue *queue;
	struct job *next, *next_awaited;
	uint64_t deadline_ns;
	enum {
		JOB_WAITING,
		JOB_RUNNING,
		JOB_RAN
	} state;
	_Atomic unsigned n_holders;
	bool is_awaited, is_watched;
};

void job_free(struct job *job);

struct job_queue_setup {
	const char *name; /* a constant, "tracedd-" and at most 7 more letters, for the threads */
	size_t max_jobs; /* that wait */
	size_t n_reserved; /* threads that start at once and stay; 0 means 1 */
	size_t max_threads; /* 0 means n_reserved. With one, all jobs run in order */
	/* What each `run` is called through, such as run_apart(); or NULL. */
	void (*wrap)(void (*work)(void *argument), void *argument);
};

/* What connects the queues with the event loop. It is freed after them. */
struct jobs;

_must_check_ int jobs_new(sd_event *loop, struct jobs **ret, struct error *err);
void jobs_free(struct jobs *jobs);

_must_check_ int job_queue_new(struct jobs *jobs, const struct job_queue_setup *setup,
			       struct job_queue **ret, struct error *err);

/* It calls no hook itself. False if the queue is full; the job is then still the caller's. */
_must_check_ bool job_queue_add(struct job_queue *queue, struct job *job);

/*
 * For a result that is wanted at once: adds a job that has a `free`, and waits while it gets on.
 * With 0 it has run, and is the caller's again. After `patience_ns`, the wait ends as soon as the
 * job is found asleep, so a busy machine loses no result; after two seconds it ends anyway. The job
 * is then the queue's: -EINPROGRESS if it has a `done`, which follows, and otherwise -ETIMEDOUT.
 * While one that was given up on holds its key, or all threads, it is freed at once, with -EBUSY.
 * Without a queue, the caller runs it.
 */
_must_check_ int job_run(struct job_queue *queue, struct job *job, uint64_t patience_ns);

/* For `run`, as it turns to another thing that may hang. False if that one is known to. */
_must_check_ bool job_switch_key(struct job *job, uint64_t key);

/* For those who wait in a way of their own. The first is for a job that is known to be running. */
bool job_give_up_if_held(struct job *job);
/* Whether all its threads are in jobs that were given up on, and it cannot start another. */
bool job_queue_is_held(struct job_queue *queue);

/*
 * For an owner that goes away: `done` will not be called, nor `run` if it has not started. The job
 * may be NULL. Otherwise it has a `done`, which has not been called yet.
 */
void job_cancel(struct job *job);

/*
 * Gives the queue up; it may be NULL. No `done` is called any more. It waits that long for the jobs
 * to end, but not for one that has run for that long already. False if some have not ended: their
 * threads then live on, and all that they use must be left alone.
 */
bool job_queue_finish(struct job_queue *queue, uint64_t patience_ns);
/* Whether that has ever returned false. */
bool jobs_were_abandoned(void);

struct job_queue_counts {
	const char *name;
	uint64_t n_refused, n_timed_out; /* the latter with those that were given up on */
	uint64_t longest_ns; /* of the jobs that are running now */
};

/* Those of the queue with that index. False after the last. */
bool jobs_count(const struct jobs *jobs, size_t index, struct job_queue_counts *ret);
