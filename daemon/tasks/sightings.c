#include "daemon/tasks/sightings.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/text.h"

/* A read that has slept for this long is left behind. Moving a task holds the cgroups' lock. */
#define HUNG_NS (50 * NS_PER_MS)
#define HUNG_ON_CGROUPS_NS NS_PER_S
/* With this many processes whose arguments hang, nobody's are read. */
#define HUNG_CMDLINES_MAX 8
#define LAST_READS_NS (200 * NS_PER_MS)

struct proc_reader {
	struct job_queue *queue;
	pthread_mutex_t lock; /* over the next, all that a run changes, and the batches' `run` */
	struct run *hung;
	pthread_cond_t ended;
};

struct answer {
	_Atomic unsigned parts; /* each is set after its fields */
	struct sighting sighting;
};

struct batch {
	struct proc_reader *reader;
	_Atomic unsigned n_holders;
	struct question for_all;
	struct questions questions;
	struct answer *answers;
	atomic_bool
		is_listed; /* from then on, the questions and the place of the answers are fixed */
	atomic_bool is_unwanted;
	size_t n_begun, n_taken;
	struct run *run; /* the one that is to read the rest, if any */
};

/* One job's share of a batch. */
struct run {
	struct job job;
	struct batch *batch;
	struct run *next_hung;
	bool is_hung;

	/* The read that it is in; without a part, none. */
	enum sighting_part part;
	int32_t tid;
	uint64_t since_ns;
};

static void lock(struct proc_reader *reader)
{
	if (reader)
		pthread_mutex_lock(&reader->lock);
}

static void unlock(struct proc_reader *reader)
{
	if (reader)
		pthread_mutex_unlock(&reader->lock);
}

int proc_reader_new(struct jobs *jobs, struct proc_reader **ret, struct error *err)
{
	static const struct job_queue_setup setup = { "tracedd-proc", .max_jobs = 1024,
						      .max_threads = 32 };
	_cleanup_free_ struct proc_reader *reader = malloc(sizeof(*reader));
	if (!reader)
		return error_no_memory(err);
	*reader = (struct proc_reader){ .lock = PTHREAD_MUTEX_INITIALIZER,
					.ended = PTHREAD_COND_INITIALIZER };
	int r = job_queue_new(jobs, &setup, &reader->queue, err);
	if (r == 0)
		*ret = take_ptr(reader);
	return r;
}

void proc_reader_free(struct proc_reader *reader)
{
	if (reader && job_queue_finish(reader->queue, LAST_READS_NS))
		free(reader);
}

static bool would_hang(const struct proc_reader *reader, enum sighting_part part, int32_t tid)
{
	size_t n_alike = 0;
	for (const struct run *run = reader ? reader->hung : NULL; run; run = run->next_hung) {
		if (run->part == part && (run->tid == tid || part == SEEN_CGROUP))
			return true;
		n_alike += run->part == part;
	}
	return part == SEEN_CMDLINE && n_alike >= HUNG_CMDLINES_MAX;
}

bool proc_reader_waits_for_cgroups(struct proc_reader *reader)
{
	lock(reader);
	bool waits = would_hang(reader, SEEN_CGROUP, 0);
	unlock(reader);
	return waits;
}

/* Whether to go on to that read. */
static bool enter(struct run *run, enum sighting_part part, int32_t tid)
{
	struct proc_reader *reader = run->batch->reader;
	lock(reader);
	bool may = !run->is_hung && !would_hang(reader, part, tid);
	run->part = may ? part : 0;
	run->tid = tid;
	run->since_ns = clock_boot_ns();
	unlock(reader);
	return may;
}

static bool is_as_known(const struct question *question, const struct proc_stat *stat)
{
	return question->known_name[0] && text_equal(question->known_name, stat->comm) &&
	       proc_stat_is_of_life(stat, question->known_start_ns);
}

static void read_cmdline(int32_t tid, struct answer *answer, struct buffer *text)
{
	char *copy =
		proc_read_cmdline(tid, text) == 0 && text->size ? calloc(1, text->size + 1) : NULL;
	if (!copy)
		return;
	answer->sighting.cmdline = memcpy(copy, text->data, text->size);
	answer->sighting.cmdline_bytes = text->size;
	answer->parts |= SEEN_CMDLINE;
}

static void read_thread(struct run *run, const struct question *question, struct answer *answer,
			struct buffer *text)
{
	struct sighting *seen = &answer->sighting;
	int32_t tid = question->tid;
	if (!enter(run, SEEN_STAT, tid))
		return;
	seen->began_ns = clock_boot_ns();
	int r = proc_read_stat(tid, &seen->stat);
	seen->read_ns = clock_boot_ns();
	/* Both at once, so that a thread whose read is left behind in between is asked about again.
	 */
	bool has_status = r >= 0 && !is_as_known(question, &seen->stat) &&
			  proc_read_status(tid, &seen->status) >= 0;
	answer->parts |= r < 0 ? SEEN_GONE : SEEN_STAT | (has_status ? SEEN_STATUS : 0);
	if (!has_status)
		return;

	if (enter(run, SEEN_CGROUP, tid)) {
		seen->cgroup = proc_read_cgroup(tid, text) == 0 ? strdup(buffer_text(text)) : NULL;
		answer->parts |= SEEN_CGROUP;
	}
	if (question->with_cmdline && seen->status.pid == tid && enter(run, SEEN_CMDLINE, tid))
		read_cmdline(tid, answer, text);
}

/* Whom a failure leaves out is still looked at when an event mentions them. */
static void list_everybody(struct batch *batch)
{
	_cleanup_(tid_list_deinit) struct tid_list processes = { 0 }, threads = { 0 };
	if (proc_list_processes(&processes) == 0)
		for (size_t i = 0; i < processes.n && !batch->is_unwanted; i++)
			if (proc_list_threads(processes.tids[i], &threads) == -ENOMEM)
				break;

	struct questions *all = &batch->questions;
	all->items = calloc(threads.n + 1, sizeof(*all->items));
	batch->answers = calloc(threads.n + 1, sizeof(*batch->answers));
	for (; all->items && batch->answers && all->n < threads.n; all->n++) {
		all->items[all->n] = batch->for_all;
		all->items[all->n].tid = threads.tids[all->n];
	}
	batch->is_listed = true;
}

/* The index of the run's next question. Without one, it signs off. */
static bool take_turn(struct run *run, size_t *ret_index)
{
	struct batch *batch = run->batch;
	struct proc_reader *reader = batch->reader;
	lock(reader);
	run->part = 0;
	bool goes_on = !run->is_hung && !batch->is_unwanted && batch->n_begun < batch->questions.n;
	if (goes_on) {
		*ret_index = batch->n_begun++;
	} else if (run->is_hung) {
		struct run **link = &reader->hung;
		while (*link != run)
			link = &(*link)->next_hung;
		*link = run->next_hung;
	} else if (reader) {
		batch->run = NULL;
		pthread_cond_broadcast(&reader->ended);
	}
	unlock(reader);
	return goes_on;
}

static void read_batch(struct job *job)
{
	struct run *run = container_of(job, struct run, job);
	struct batch *batch = run->batch;
	_cleanup_buffer_ struct buffer text = { 0 };
	if (!batch->is_listed)
		list_everybody(batch);
	for (size_t i; take_turn(run, &i);) {
		read_thread(run, &batch->questions.items[i], &batch->answers[i], &text);
		batch->answers[i].parts |= SEEN_END;
	}
}

static void batch_unref(struct batch *batch)
{
	if (--batch->n_holders > 0)
		return;
	for (size_t i = 0; i < batch->n_begun; i++) {
		free((char *)batch->answers[i].sighting.cgroup);
		free((char *)batch->answers[i].sighting.cmdline);
	}
	free(batch->answers);
	free(batch->questions.items);
	free(batch);
}

static void run_free(struct job *job)
{
	struct run *run = container_of(job, struct run, job);
	batch_unref(run->batch);
	free(run);
}

/* With the lock. After a failure, the next wait tries again. */
static void start_run(struct batch *batch)
{
	struct run *run = malloc(sizeof(*run));
	if (!run)
		return;
	*run = (struct run){ { read_batch, .free = run_free }, batch };
	batch->n_holders++;
	if (job_queue_add(batch->reader->queue, &run->job)) {
		batch->run = run;
		return;
	}
	batch->n_holders--;
	free(run);
}

static struct batch *launch(struct batch *batch)
{
	if (batch->reader)
		batch_wait(batch, 0);
	else
		read_batch(&(struct run){ .batch = batch }.job);
	return batch;
}

struct batch *batch_new(struct proc_reader *reader, struct questions *questions)
{
	struct questions taken = *questions;
	*questions = (struct questions){ 0 };
	struct batch *batch = malloc(sizeof(*batch));
	struct answer *answers = calloc(taken.n + 1, sizeof(*answers));
	if (batch && answers) {
		*batch =
			(struct batch){ reader, 1, .questions = taken, answers, .is_listed = true };
		return launch(batch);
	}
	free(taken.items);
	free(answers);
	free(batch);
	return NULL;
}

struct batch *batch_new_for_all(struct proc_reader *reader, const struct question *question)
{
	struct batch *batch = malloc(sizeof(*batch));
	if (!batch)
		return NULL;
	*batch = (struct batch){ reader, 1, .for_all = *question };
	return launch(batch);
}

void batch_free(struct batch *batch)
{
	if (!batch)
		return;
	batch->is_unwanted = true;
	batch_unref(batch);
}

/* With the lock. */
static void keep_going(struct batch *batch)
{
	struct run *run = batch->run;
	uint64_t limit_ns = run && run->part == SEEN_CGROUP ? HUNG_ON_CGROUPS_NS : HUNG_NS;
	if (run && run->part && clock_boot_ns() >= run->since_ns + limit_ns &&
	    job_give_up_if_held(&run->job)) {
		run->is_hung = true;
		run->next_hung = batch->reader->hung;
		batch->reader->hung = take_ptr(batch->run);
		batch->answers[batch->n_begun - 1].parts |= SEEN_END;
	}
	if (!batch->run && (!batch->is_listed || batch->n_begun < batch->questions.n))
		start_run(batch);
}

void batch_wait(struct batch *batch, uint64_t until_ns)
{
	struct proc_reader *reader = batch->reader;
	if (!reader)
		return;
	lock(reader);
	for (keep_going(batch); batch->run && clock_boot_ns() < until_ns; keep_going(batch)) {
		if (job_queue_is_held(reader->queue))
			break;
		struct timespec deadline = clock_deadline(HUNG_NS / 2);
		pthread_cond_clockwait(&reader->ended, &reader->lock, CLOCK_MONOTONIC, &deadline);
	}
	unlock(reader);
}

const struct question *batch_peek(const struct batch *batch, size_t index)
{
	index += batch->n_taken;
	return batch->is_listed && index < batch->questions.n ? &batch->questions.items[index]
							      : NULL;
}

bool batch_is_used_up(const struct batch *batch)
{
	return batch->is_listed && batch->n_taken == batch->questions.n;
}

const struct question *batch_take(struct batch *batch, uint64_t by_ns, struct sighting *ret)
{
	const struct question *question = batch_peek(batch, 0);
	unsigned parts = question ? batch->answers[batch->n_taken].parts : 0;
	if (!(parts & SEEN_END))
		return NULL;

	/* A read that was left behind may be writing the other fields. */
	const struct sighting *all = &batch->answers[batch->n_taken].sighting;
	struct sighting seen = { parts };
	if (parts & (SEEN_STAT | SEEN_GONE))
		seen = (struct sighting){ parts, all->began_ns, all->read_ns, all->stat };
	if (seen.read_ns > by_ns)
		return NULL;
	if (parts & SEEN_STATUS)
		seen.status = all->status;
	if (parts & SEEN_CGROUP)
		seen.cgroup = all->cgroup;
	if (parts & SEEN_CMDLINE) {
		seen.cmdline = all->cmdline;
		seen.cmdline_bytes = all->cmdline_bytes;
	}
	batch->n_taken++;
	*ret = seen;
	return question;
}
