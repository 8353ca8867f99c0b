#include "daemon/jobs/jobs.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/jobs/queue.h"

/* A queue whose threads have all been in their jobs for this long starts another. */
#define SLOW_NS (20 * NS_PER_MS)
#define START_AGAIN_NS NS_PER_S /* after the host has refused a thread */
#define TIMER_ACCURACY_US 1000
#define NEVER UINT64_MAX

struct jobs {
	int wake_fd;
	sd_event_source *woken, *timer;
	struct job_queue *queues;
};

static uint64_t now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

void job_free(struct job *job)
{
	free(job);
}

static void release(struct job *job)
{
	if (--job->n_holders == 0 && job->free)
		job->free(job);
}

static bool key_is_busy(const struct job_queue *queue, uint64_t key)
{
	for (size_t i = 0; key && i < queue->setup.max_threads; i++)
		if (queue->workers[i].key == key)
			return true;
	return false;
}

static struct job *first_runnable(const struct job_queue *queue)
{
	struct job *job = queue->first;
	while (job && key_is_busy(queue, job->key))
		job = job->next;
	return job;
}

void queue_stop_waiting(struct job_queue *queue, struct job *job)
{
	struct job *before = NULL;
	for (struct job *at = queue->first; at != job; at = at->next)
		before = at;
	*(before ? &before->next : &queue->first) = job->next;
	if (queue->last == job)
		queue->last = before;
	queue->n_jobs--;
}

void queue_stop_awaiting(struct job_queue *queue, struct job *job)
{
	struct job *before = NULL;
	for (struct job *at = queue->first_awaited; at != job; at = at->next_awaited)
		before = at;
	*(before ? &before->next_awaited : &queue->first_awaited) = job->next_awaited;
	if (queue->last_awaited == job)
		queue->last_awaited = before;
	job->is_awaited = false;
}

static void wake_loop(const struct job_queue *queue)
{
	if (queue->jobs)
		eventfd_write(queue->jobs->wake_fd, 1);
}

static void call_wrapped(void *userdata)
{
	struct worker *worker = userdata;
	worker->tid = gettid();
	worker->job->run(worker->job);
	worker->tid = 0;
}

/* With the lock, which it lets go of meanwhile. */
static void run_job(struct worker *worker, struct job *job)
{
	struct job_queue *queue = worker->queue;
	queue_stop_waiting(queue, job);
	job->state = JOB_RUNNING;
	job->is_last = queue->n_jobs == 0;
	worker->started_ns = now_ns();
	worker->key = job->key;
	worker->job = job;
	bool is_wrapped = queue->setup.wrap && !job->is_killable;
	worker->tid = is_wrapped ? 0 : gettid();
	bool is_kept = job->done || job->free;

	pthread_mutex_unlock(&queue->lock);
	if (is_wrapped)
		queue->setup.wrap(call_wrapped, worker);
	else
		job->run(job);
	pthread_mutex_lock(&queue->lock);
	worker->job = NULL;
	worker->is_given_up = false;

	if (is_kept && job->is_watched) {
		job->state = JOB_RAN;
		pthread_cond_broadcast(&queue->ran);
	} else if (is_kept && job->is_awaited) {
		job->state = JOB_RAN;
		wake_loop(queue);
	} else if (is_kept) {
		pthread_mutex_unlock(&queue->lock);
		release(job);
		pthread_mutex_lock(&queue->lock);
	}
	worker->started_ns = worker->key = 0;
}

static size_t count_free_threads(const struct job_queue *queue)
{
	size_t n_free = 0;
	for (size_t i = 0; i < queue->setup.max_threads; i++)
		n_free += queue->workers[i].exists && !queue->workers[i].started_ns;
	return n_free;
}

static void *work(void *userdata)
{
	struct worker *worker = userdata;
	struct job_queue *queue = worker->queue;
	pthread_setname_np(pthread_self(), queue->setup.name);

	pthread_mutex_lock(&queue->lock);
	for (;;) {
		struct job *job = first_runnable(queue);
		if (job)
			run_job(worker, job);
		else if (!queue->jobs || count_free_threads(queue) > queue->setup.n_reserved)
			break;
		else
			pthread_cond_wait(&queue->changed, &queue->lock);
	}
	worker->exists = false;
	bool frees_queue = --queue->n_threads == 0 && queue->is_abandoned;
	pthread_cond_broadcast(&queue->changed);
	pthread_mutex_unlock(&queue->lock);
	if (frees_queue)
		free(queue);
	return NULL;
}

static int start_worker(struct job_queue *queue)
{
	struct worker *worker = queue->workers;
	while (worker->exists)
		worker++;
	worker->queue = queue;
	pthread_t thread;
	int r = pthread_create(&thread, NULL, work, worker);
	if (r != 0)
		return -r;
	pthread_detach(thread);
	worker->exists = true;
	queue->n_threads++;
	return 0;
}

/* When the job that began last did so. A free thread counts as one that begins now. */
static uint64_t latest_start_ns(const struct job_queue *queue)
{
	uint64_t latest_ns = 0;
	for (size_t i = 0; i < queue->setup.max_threads; i++)
		if (queue->workers[i].exists)
			latest_ns = MAX(latest_ns, queue->workers[i].started_ns ?: now_ns());
	return latest_ns;
}

uint64_t queue_grow(struct job_queue *queue)
{
	if (queue->n_threads == queue->setup.max_threads || !first_runnable(queue))
		return NEVER;
	uint64_t due_ns = latest_start_ns(queue) + SLOW_NS;
	if (queue->refused_thread_ns)
		due_ns = MAX(due_ns, queue->refused_thread_ns + START_AGAIN_NS);
	if (now_ns() < due_ns)
		return due_ns;
	queue->refused_thread_ns = start_worker(queue) < 0 ? now_ns() : 0;
	return now_ns() + SLOW_NS;
}

/* A job whose `done` is due, if there is one. Otherwise it lowers *next_ns. */
static struct job *find_due(struct job_queue *queue, uint64_t *next_ns)
{
	uint64_t at_ns = now_ns();
	for (struct job *job = queue->first_awaited; job; job = job->next_awaited) {
		if (job->state == JOB_RAN || job->deadline_ns <= at_ns)
			return job;
		*next_ns = MIN(*next_ns, job->deadline_ns);
	}
	*next_ns = MIN(*next_ns, queue_grow(queue));
	return NULL;
}

/* Calls one `done`, if one is due. That may finish any queue, this one too. */
static bool deliver_one(struct job_queue *queue, uint64_t *next_ns)
{
	pthread_mutex_lock(&queue->lock);
	struct job *job = find_due(queue, next_ns);
	if (!job) {
		pthread_mutex_unlock(&queue->lock);
		return false;
	}

	queue_stop_awaiting(queue, job);
	int code = job->state == JOB_RAN ? 0 : -ETIMEDOUT;
	queue->n_timed_out += code < 0;
	if (job->state == JOB_WAITING)
		queue_stop_waiting(queue, job);
	if (job->state != JOB_RUNNING) {
		pthread_mutex_unlock(&queue->lock);
		void (*free_job)(struct job *) = job->free;
		job->done(job, code);
		if (free_job)
			free_job(job);
		return true;
	}

	/* Its thread must not free it under `done`: whichever of the two ends last does that. */
	job->n_holders++;
	pthread_mutex_unlock(&queue->lock);
	job->done(job, code);
	release(job);
	return true;
}

static void attend(struct jobs *jobs)
{
	eventfd_t n_wakes;
	eventfd_read(jobs->wake_fd, &n_wakes);

	uint64_t next_ns = NEVER, until_ns = now_ns() + SLOW_NS;
	for (struct job_queue *queue = jobs->queues; queue;) {
		if (!deliver_one(queue, &next_ns)) {
			queue = queue->next;
		} else if (now_ns() < until_ns) {
			queue = jobs->queues;
		} else {
			/* The loop's other sources get a turn. */
			eventfd_write(jobs->wake_fd, 1);
			return;
		}
	}
	if (next_ns != NEVER)
		sd_event_source_set_time(jobs->timer, next_ns / NS_PER_US + 1);
	sd_event_source_set_enabled(jobs->timer,
				    next_ns == NEVER ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static int on_woken(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	attend(userdata);
	return 0;
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *userdata)
{
	attend(userdata);
	return 0;
}

void jobs_free(struct jobs *jobs)
{
	if (!jobs)
		return;
	while (jobs->queues)
		job_queue_finish(jobs->queues, 0);
	sd_event_source_disable_unref(jobs->woken);
	sd_event_source_disable_unref(jobs->timer);
	closep(&jobs->wake_fd);
	free(jobs);
}
DEFINE_CLEANUP(struct jobs *, jobs_free);

int jobs_new(sd_event *loop, struct jobs **ret, struct error *err)
{
	_cleanup_(jobs_freep) struct jobs *jobs = calloc(1, sizeof(*jobs));
	if (!jobs)
		return error_no_memory(err);
	jobs->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	int r = jobs->wake_fd < 0 ? -errno
				  : sd_event_add_io(loop, &jobs->woken, jobs->wake_fd, EPOLLIN,
						    on_woken, jobs);
	if (r >= 0)
		r = sd_event_add_time(loop, &jobs->timer, CLOCK_MONOTONIC, NEVER, TIMER_ACCURACY_US,
				      on_timer, jobs);
	if (r < 0)
		return error_set(err, r, "adding the jobs to the event loop");
	*ret = take_ptr(jobs);
	return 0;
}

int job_queue_new(struct jobs *jobs, const struct job_queue_setup *setup, struct job_queue **ret,
		  struct error *err)
{
	size_t n_reserved = MAX(setup->n_reserved, 1);
	size_t max_threads = MAX(setup->max_threads, n_reserved);
	struct job_queue *queue = calloc(1, sizeof(*queue) + max_threads * sizeof(struct worker));
	if (!queue)
		return error_no_memory(err);
	*queue = (struct job_queue){
		.setup = { setup->name, setup->max_jobs, n_reserved, max_threads, setup->wrap },
		.next = jobs->queues,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.ran = PTHREAD_COND_INITIALIZER,
		.jobs = jobs,
	};
	jobs->queues = queue;

	int r = 0;
	pthread_mutex_lock(&queue->lock);
	while (r == 0 && queue->n_threads < n_reserved)
		r = start_worker(queue);
	pthread_mutex_unlock(&queue->lock);
	if (r < 0) {
		job_queue_finish(queue, NS_PER_S);
		return error_set(err, r, "starting the thread %s", setup->name);
	}
	*ret = queue;
	return 0;
}

bool queue_add(struct job_queue *queue, struct job *job)
{
	if (queue->n_jobs >= queue->setup.max_jobs) {
		queue->n_refused++;
		return false;
	}

	job->queue = queue;
	job->next = job->next_awaited = NULL;
	job->deadline_ns = job->patience_ns ? now_ns() + job->patience_ns : NEVER;
	job->state = JOB_WAITING;
	job->n_holders = 1;
	job->is_watched = false;
	job->is_awaited = job->done && queue->jobs;
	*(queue->last ? &queue->last->next : &queue->first) = job;
	queue->last = job;
	queue->n_jobs++;
	if (job->is_awaited) {
		*(queue->last_awaited ? &queue->last_awaited->next_awaited
				      : &queue->first_awaited) = job;
		queue->last_awaited = job;
	}
	bool may_grow = queue->n_threads < queue->setup.max_threads &&
			count_free_threads(queue) < queue->n_jobs;
	if (may_grow || (job->is_awaited && job->patience_ns))
		wake_loop(queue);
	pthread_cond_signal(&queue->changed);
	return true;
}

bool job_queue_add(struct job_queue *queue, struct job *job)
{
	pthread_mutex_lock(&queue->lock);
	bool is_added = queue_add(queue, job);
	pthread_mutex_unlock(&queue->lock);
	return is_added;
}

void job_cancel(struct job *job)
{
	if (!job)
		return;
	struct job_queue *queue = job->queue;
	pthread_mutex_lock(&queue->lock);
	assert(job->is_awaited);
	queue_stop_awaiting(queue, job);
	if (job->state == JOB_WAITING)
		queue_stop_waiting(queue, job);
	bool is_running = job->state == JOB_RUNNING;
	pthread_mutex_unlock(&queue->lock);
	if (!is_running)
		release(job);
}

static void disconnect(struct job_queue *queue)
{
	struct job_queue **link = &queue->jobs->queues;
	while (*link != queue)
		link = &(*link)->next;
	*link = queue->next;
	queue->jobs = NULL;

	while (queue->first_awaited) {
		struct job *job = queue->first_awaited;
		queue_stop_awaiting(queue, job);
		if (job->state == JOB_RAN)
			release(job);
	}
	pthread_cond_broadcast(&queue->changed);
}

static atomic_bool has_abandoned;

bool jobs_were_abandoned(void)
{
	return has_abandoned;
}

bool job_queue_finish(struct job_queue *queue, uint64_t patience_ns)
{
	if (!queue)
		return true;
	pthread_mutex_lock(&queue->lock);
	disconnect(queue);

	uint64_t limit_ns = now_ns() + patience_ns;
	while (queue->n_threads > 0) {
		uint64_t at_ns = MIN(limit_ns, latest_start_ns(queue) + patience_ns);
		if (now_ns() >= at_ns)
			break;
		struct timespec deadline = clock_deadline(clock_minus(at_ns, now_ns()));
		pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &deadline);
	}
	bool has_ended = queue->n_threads == 0;
	queue->is_abandoned = !has_ended;
	pthread_mutex_unlock(&queue->lock);

	if (has_ended)
		free(queue);
	else
		has_abandoned = true;
	return has_ended;
}

bool jobs_count(const struct jobs *jobs, size_t index, struct job_queue_counts *ret)
{
	struct job_queue *queue = jobs->queues;
	for (; queue && index > 0; index--)
		queue = queue->next;
	if (!queue)
		return false;

	pthread_mutex_lock(&queue->lock);
	*ret = (struct job_queue_counts){ queue->setup.name, queue->n_refused, queue->n_timed_out };
	for (size_t i = 0; i < queue->setup.max_threads; i++)
		if (queue->workers[i].started_ns)
			ret->longest_ns =
				MAX(ret->longest_ns, now_ns() - queue->workers[i].started_ns);
	pthread_mutex_unlock(&queue->lock);
	return true;
}
