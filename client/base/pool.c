#include "client/base/pool.h"

#include <pthread.h>
#include <sched.h>

#include "common/base/clock.h"

/* Each worker holds some megabytes, so a large machine does not get all its CPUs unasked. */
#define DEFAULT_THREADS_MAX 8
#define PROGRESS_AFTER_NS NS_PER_S
#define PROGRESS_EVERY_NS (200 * NS_PER_MS)

struct slot {
	void *worker; /* NULL until first used */
	size_t job;
	enum {
		SLOT_FREE,
		SLOT_RUNNING,
		SLOT_DONE, /* and waiting for its turn to be committed */
	} state;
};

struct pool {
	const struct pool_work *work;
	size_t n_jobs;
	struct slot *slots;
	size_t n_slots;

	pthread_mutex_t lock;
	pthread_cond_t slot_freed;
	size_t next_job, next_commit;
	bool committing;
	size_t failed_job; /* SIZE_MAX while all is well */
	struct error error;
	uint64_t progress_at_ns; /* UINT64_MAX off a terminal */
	bool progress_shown;
};

static void show_progress(struct pool *pool)
{
	uint64_t now_ns = clock_boot_ns();
	if (now_ns < pool->progress_at_ns)
		return;
	fprintf(stderr, "\rReading the trace: %zu%%", pool->next_job * 100 / pool->n_jobs);
	pool->progress_at_ns = now_ns + PROGRESS_EVERY_NS;
	pool->progress_shown = true;
}

static void note_failure(struct pool *pool, size_t job, int code, const struct error *err)
{
	if (job < pool->failed_job) {
		pool->failed_job = job;
		pool->error = *err;
		pool->error.code = code;
	}
	pthread_cond_broadcast(&pool->slot_freed);
}

/* Waits for a free slot and gives it the next job. NULL when there is no more to do. */
static struct slot *take_job(struct pool *pool, struct slot *last_used)
{
	while (pool->next_job < pool->n_jobs && pool->failed_job == SIZE_MAX) {
		/* The last one is still in this CPU's cache. */
		struct slot *slot = last_used && last_used->state == SLOT_FREE ? last_used : NULL;
		for (size_t i = 0; !slot && i < pool->n_slots; i++)
			if (pool->slots[i].state == SLOT_FREE)
				slot = &pool->slots[i];
		if (slot) {
			show_progress(pool);
			slot->state = SLOT_RUNNING;
			slot->job = pool->next_job++;
			return slot;
		}
		pthread_cond_wait(&pool->slot_freed, &pool->lock);
	}
	return NULL;
}

static struct slot *next_to_commit(const struct pool *pool)
{
	for (size_t i = 0; i < pool->n_slots && pool->next_commit < pool->failed_job; i++)
		if (pool->slots[i].state == SLOT_DONE && pool->slots[i].job == pool->next_commit)
			return &pool->slots[i];
	return NULL;
}

/* Commits all that is due, unless another thread is at it and so will. */
static void commit_due(struct pool *pool)
{
	if (pool->committing)
		return;
	pool->committing = true;
	for (struct slot *slot; (slot = next_to_commit(pool));) {
		struct error err = { 0 };
		pthread_mutex_unlock(&pool->lock);
		int r = pool->work->commit(pool->work->userdata, slot->worker, slot->job, &err);
		pthread_mutex_lock(&pool->lock);
		if (r < 0)
			note_failure(pool, slot->job, r, &err);
		slot->state = SLOT_FREE;
		pool->next_commit++;
		pthread_cond_broadcast(&pool->slot_freed);
	}
	pool->committing = false;
}

static void *serve(void *userdata)
{
	struct pool *pool = userdata;
	const struct pool_work *work = pool->work;

	pthread_mutex_lock(&pool->lock);
	for (struct slot *slot = NULL; (slot = take_job(pool, slot));) {
		struct error err = { 0 };
		pthread_mutex_unlock(&pool->lock);
		if (!slot->worker)
			slot->worker = calloc(1, MAX(work->worker_bytes, 1));
		int r = slot->worker ? work->run(work->userdata, slot->worker, slot->job, &err)
				     : error_no_memory(&err);
		pthread_mutex_lock(&pool->lock);

		if (r < 0)
			note_failure(pool, slot->job, r, &err);
		slot->state = work->commit ? SLOT_DONE : SLOT_FREE;
		if (work->commit)
			commit_due(pool);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static unsigned default_threads(void)
{
	cpu_set_t allowed;
	long n = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
			 ? CPU_COUNT(&allowed)
			 : sysconf(_SC_NPROCESSORS_ONLN);
	return (unsigned)MIN(MAX(n, 1), DEFAULT_THREADS_MAX);
}

static int finish_workers(struct pool *pool, struct error *err)
{
	const struct pool_work *work = pool->work;
	int r = 0;
	if (pool->failed_job != SIZE_MAX)
		r = error_say(err, pool->error.code, "%s", pool->error.text);

	for (size_t i = 0; i < pool->n_slots; i++) {
		void *worker = pool->slots[i].worker;
		if (worker && r >= 0 && work->finish)
			r = work->finish(work->userdata, worker, err);
		if (worker && work->deinit)
			work->deinit(worker);
		free(worker);
	}
	return r;
}

int pool_run(const struct pool_work *work, size_t n_jobs, struct error *err)
{
	if (n_jobs == 0)
		return 0;
	size_t n_threads = work->n_threads ?: default_threads();
	n_threads = MIN(MIN(n_threads, POOL_THREADS_MAX), n_jobs);

	/* Spare slots let a thread go on while its last result waits for an earlier job. */
	size_t n_slots = work->commit ? 2 * n_threads - 1 : n_threads;
	_cleanup_free_ struct slot *slots = calloc(n_slots, sizeof(*slots));
	if (!slots)
		return error_no_memory(err);
	struct pool pool = {
		.work = work,
		.n_jobs = n_jobs,
		.slots = slots,
		.n_slots = n_slots,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.slot_freed = PTHREAD_COND_INITIALIZER,
		.failed_job = SIZE_MAX,
		.progress_at_ns =
			isatty(STDERR_FILENO) ? clock_boot_ns() + PROGRESS_AFTER_NS : UINT64_MAX,
	};

	/* A thread that cannot be started only makes the work slower. */
	pthread_t threads[POOL_THREADS_MAX];
	size_t n_started = 0;
	while (n_started + 1 < n_threads &&
	       pthread_create(&threads[n_started], NULL, serve, &pool) == 0)
		n_started++;
	serve(&pool);
	while (n_started > 0)
		pthread_join(threads[--n_started], NULL);

	if (pool.progress_shown)
		fputs("\r\033[K", stderr);
	return finish_workers(&pool, err);
}

struct chunk_jobs {
	const struct chunk_work *work;
	size_t *indexes;
};

struct chunk_worker {
	struct chunk_codec *codec;
	struct buffer plain;
	void (*deinit)(void *worker);
	max_align_t inner[];
};

static int chunk_run(void *userdata, void *state, size_t job, struct error *err)
{
	const struct chunk_jobs *jobs = userdata;
	const struct chunk_work *work = jobs->work;
	struct chunk_worker *worker = state;

	worker->deinit = work->deinit;
	if (!worker->codec && !(worker->codec = chunk_codec_new()))
		return error_no_memory(err);
	size_t index = jobs->indexes[job];
	int r = trace_file_read(work->file, index, worker->codec, &worker->plain, err);
	if (r > 0)
		r = work->run(work->userdata, worker->inner, &work->file->chunks[index],
			      reader_over(worker->plain.data, worker->plain.size), err);
	if (r == -EBADMSG)
		trace_file_mark_damaged(work->file, index);
	return r == -EBADMSG ? 0 : r;
}

static int chunk_finish(void *userdata, void *state, struct error *err)
{
	const struct chunk_jobs *jobs = userdata;
	struct chunk_worker *worker = state;
	return jobs->work->finish(jobs->work->userdata, worker->inner, err);
}

static void chunk_deinit(void *state)
{
	struct chunk_worker *worker = state;
	if (worker->deinit)
		worker->deinit(worker->inner);
	chunk_codec_freep(&worker->codec);
	buffer_deinit(&worker->plain);
}

int pool_run_chunks(const struct chunk_work *work, struct error *err)
{
	const struct trace_file *file = work->file;
	_cleanup_free_ size_t *indexes = calloc(file->n_chunks + 1, sizeof(*indexes));
	if (!indexes)
		return error_no_memory(err);

	size_t n_jobs = 0;
	for (size_t i = 0; i < file->n_chunks; i++) {
		const struct chunk_info *info = &file->chunks[i].info;
		if ((info->kind == work->kind || work->all_kinds) &&
		    info->start_ns <= work->to_ns && info->end_ns >= work->from_ns)
			indexes[n_jobs++] = i;
	}

	struct chunk_jobs jobs = { .work = work, .indexes = indexes };
	struct pool_work pool = {
		.n_threads = work->n_threads,
		.userdata = &jobs,
		.worker_bytes = sizeof(struct chunk_worker) + work->worker_bytes,
		.run = chunk_run,
		.finish = work->finish ? chunk_finish : NULL,
		.deinit = chunk_deinit,
	};
	return pool_run(&pool, n_jobs, err);
}
