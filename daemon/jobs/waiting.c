/* Waiting for a job, for as long as it only computes or lacks a CPU. */
#include <string.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "daemon/jobs/queue.h"

#define WAIT_MAX_NS (2 * NS_PER_S)
#define LOOK_EVERY_NS (25 * NS_PER_MS)

static bool is_asleep(int32_t tid)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", tid, tid);
	_cleanup_buffer_ struct buffer text = { 0 };
	if (tid == 0 || file_read(AT_FDCWD, path, 4 * KIB, &text, NULL) < 0)
		return false;
	const char *after_name = strrchr(buffer_text(&text), ')');
	return after_name && strncmp(after_name, ") R", strlen(") R")) != 0;
}

static struct worker *worker_of(struct job *job)
{
	struct worker *worker = job->queue->workers;
	while (worker->job != job)
		worker++;
	return worker;
}

static void give_up(struct worker *worker)
{
	worker->is_given_up = true;
	worker->queue->n_timed_out++;
}

/* Without the lock, or the job's thread might be asleep for that. */
static bool job_is_asleep(struct job *job)
{
	struct job_queue *queue = job->queue;
	int32_t tid = worker_of(job)->tid;
	pthread_mutex_unlock(&queue->lock);
	bool asleep = is_asleep(tid);
	pthread_mutex_lock(&queue->lock);
	return asleep && job->state == JOB_RUNNING;
}

bool job_give_up_if_held(struct job *job)
{
	pthread_mutex_lock(&job->queue->lock);
	bool is_held = job_is_asleep(job);
	if (is_held)
		give_up(worker_of(job));
	pthread_mutex_unlock(&job->queue->lock);
	return is_held;
}

static bool is_held(struct job_queue *queue)
{
	queue_grow(queue);
	for (size_t i = 0; i < queue->setup.max_threads; i++)
		if (queue->workers[i].exists && !queue->workers[i].is_given_up)
			return false;
	return true;
}

bool job_queue_is_held(struct job_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	bool result = is_held(queue);
	pthread_mutex_unlock(&queue->lock);
	return result;
}

static bool key_hangs(const struct job_queue *queue, uint64_t key)
{
	for (size_t i = 0; key && i < queue->setup.max_threads; i++)
		if (queue->workers[i].key == key && queue->workers[i].is_given_up)
			return true;
	return false;
}

bool job_switch_key(struct job *job, uint64_t key)
{
	struct job_queue *queue = job->queue;
	if (!queue)
		return true;
	pthread_mutex_lock(&queue->lock);
	bool is_free = !key_hangs(queue, key);
	if (is_free)
		worker_of(job)->key = key;
	pthread_mutex_unlock(&queue->lock);
	return is_free;
}

static void watch(struct job_queue *queue, struct job *job, uint64_t patience_ns)
{
	uint64_t began_ns = clock_read_ns(CLOCK_MONOTONIC);
	job->is_watched = true;
	while (job->state != JOB_RAN) {
		uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
		bool is_stuck = job->state == JOB_WAITING
					? key_hangs(queue, job->key) || is_held(queue)
					: now_ns >= worker_of(job)->started_ns + patience_ns &&
						  job_is_asleep(job);
		if (is_stuck || job->state == JOB_RAN || now_ns >= began_ns + WAIT_MAX_NS)
			break;
		struct timespec deadline = clock_deadline(LOOK_EVERY_NS);
		pthread_cond_clockwait(&queue->ran, &queue->lock, CLOCK_MONOTONIC, &deadline);
	}
	job->is_watched = false;
}

int job_run(struct job_queue *queue, struct job *job, uint64_t patience_ns)
{
	if (!queue) {
		job->queue = NULL;
		job->run(job);
		return 0;
	}

	pthread_mutex_lock(&queue->lock);
	int r = !key_hangs(queue, job->key) && queue_add(queue, job) ? 0 : -EBUSY;
	if (r == 0)
		watch(queue, job, patience_ns);
	if (r == 0 && job->state == JOB_WAITING) {
		queue_stop_waiting(queue, job);
		queue->n_refused++;
		r = -EBUSY;
	} else if (r == 0 && job->state == JOB_RUNNING) {
		give_up(worker_of(job));
		r = job->is_awaited ? -EINPROGRESS : -ETIMEDOUT;
	}
	if (r != -EINPROGRESS && job->is_awaited)
		queue_stop_awaiting(queue, job);
	pthread_mutex_unlock(&queue->lock);
	if (r == -EBUSY)
		job->free(job);
	return r;
}
