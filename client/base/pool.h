/*
 * Runs numbered jobs on several threads. Each job borrows a zero-initialised "worker": private
 * state that is kept from job to job. Results are the same for any number of threads as long as
 * they are either combined in `commit`, which sees jobs in order, or do not depend on order (sums,
 * maxima). Work that takes over a second shows its progress on a terminal.
 */
#pragma once

#include "common/trace/trace_file.h"

#define POOL_THREADS_MAX 256

struct pool_work {
	unsigned n_threads; /* 0 for one a CPU, up to a limit */
	void *userdata;
	size_t worker_bytes;

	/*
	 * On any thread. After a failure no further job starts, and the earliest job's error wins.
	 */
	int (*run)(void *userdata, void *worker, size_t job, struct error *err);
	/* Optional. After each `run`, with the same worker: in job order, and one at a time. */
	int (*commit)(void *userdata, void *worker, size_t job, struct error *err);
	/*
	 * Optional. At the end of a success, on the caller's thread, for each worker that was used.
	 */
	int (*finish)(void *userdata, void *worker, struct error *err);
	/* Optional. Always last, for each worker that was used. */
	void (*deinit)(void *worker);
};

_must_check_ int pool_run(const struct pool_work *work, size_t n_jobs, struct error *err);

/* A pool whose jobs are the chunks of one kind that overlap a time range, in file order. */
struct chunk_work {
	const struct trace_file *file;
	enum chunk_kind kind;
	uint64_t from_ns, to_ns; /* inclusive */
	bool all_kinds;

	unsigned n_threads;
	void *userdata;
	size_t worker_bytes;

	/* It sees only sound chunks, and marks one as damaged by returning -EBADMSG. */
	int (*run)(void *userdata, void *worker, const struct trace_chunk *chunk,
		   struct reader packets, struct error *err);
	int (*finish)(void *userdata, void *worker, struct error *err);
	void (*deinit)(void *worker);
};

_must_check_ int pool_run_chunks(const struct chunk_work *work, struct error *err);
