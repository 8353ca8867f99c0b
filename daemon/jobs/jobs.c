#include "daemon/jobs/jobs.h"

#include <pthread.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

struct job_queue {
	const char *name;
	pthread_t thread;
	size_t max_jobs;

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t changed;
	struct job *first, *last;
	size_t n_jobs;
	bool is_closed, has_ended;
};

static void *run_jobs(void *userdata)
{
	struct job_queue *queue = userdata;
	pthread_setname_np(pthread_self(), queue->name);
	pthread_mutex_lock(&queue->lock);
	while (queue->first || !queue->is_closed) {
		struct job *job = queue->first;
		if (!job) {
			pthread_cond_wait(&queue->changed, &queue->lock);
			continue;
		}
		queue->first = job->next;
		bool is_last = --queue->n_jobs == 0;
		pthread_mutex_unlock(&queue->lock);
		job->run(job, is_last);
		pthread_mutex_lock(&queue->lock);
	}
	queue->has_ended = true;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

int job_queue_new(const char *name, size_t max_jobs, struct job_queue **ret, struct error *err)
{
	_cleanup_free_ struct job_queue *queue = malloc(sizeof(*queue));
	if (!queue)
		return error_no_memory(err);
	*queue = (struct job_queue){
		.name = name,
		.max_jobs = max_jobs,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	int r = pthread_create(&queue->thread, NULL, run_jobs, queue);
	if (r != 0)
		return error_set(err, -r, "starting the thread %s", name);
	*ret = take_ptr(queue);
	return 0;
}

bool job_queue_add(struct job_queue *queue, struct job *job)
{
	pthread_mutex_lock(&queue->lock);
	bool has_room = queue->n_jobs < queue->max_jobs;
	if (has_room) {
		job->next = NULL;
		*(queue->first ? &queue->last->next : &queue->first) = job;
		queue->last = job;
		queue->n_jobs++;
		pthread_cond_signal(&queue->changed);
	}
	pthread_mutex_unlock(&queue->lock);
	return has_room;
}

bool job_queue_finish(struct job_queue *queue, uint64_t patience_ns)
{
	if (!queue)
		return true;
	uint64_t at_ns = clock_read_ns(CLOCK_MONOTONIC) + patience_ns;
	struct timespec deadline = { (time_t)(at_ns / NS_PER_S), (long)(at_ns % NS_PER_S) };
	pthread_mutex_lock(&queue->lock);
	queue->is_closed = true;
	pthread_cond_broadcast(&queue->changed);
	while (!queue->has_ended && pthread_cond_clockwait(&queue->changed, &queue->lock,
							   CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	bool has_ended = queue->has_ended;
	pthread_mutex_unlock(&queue->lock);
	if (!has_ended)
		return false;
	pthread_join(queue->thread, NULL);
	free(queue);
	return true;
}
