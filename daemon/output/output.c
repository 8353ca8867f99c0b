#include "daemon/output/output.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "daemon/core/apart.h"
#include "daemon/core/budget.h"
#include "daemon/core/closer.h"
#include "daemon/core/spawn.h"
#include "daemon/output/copier.h"
#include "daemon/output/queues.h"
#include "daemon/output/saved.h"

/* Breaks a thread out of a write that blocks. */
#define INTERRUPT_SIGNAL SIGRTMIN
/* A thread, its buffers and a compressor. */
#define OUTPUT_BYTES (2 * MIB)
#define MEMORY_DEVICE_MAJOR 1
/* The pause between two tries grows by this much each time. */
#define RETRY_STEP_NS (2 * NS_PER_S)
#define RETRY_PAUSE_MAX_NS (10 * NS_PER_S)
/* How long a stop waits for a file, a restart for one that is stored, and then either for its job.
 */
#define GRACE_NS (20 * NS_PER_S)
#define STORED_GRACE_NS (2 * NS_PER_S)
#define ABORT_NS NS_PER_S
#define WAIT_STEP_US 100000
#define NOT_AN_OUTPUT "the output must be an ordinary file, a pipe or a socket"

struct output {
	struct job job; /* one try */
	struct daemon *daemon;
	struct output *next;
	struct output_plan plan;
	struct ring_pin pin;
	struct charge charge;
	output_handler handler;
	void *userdata;
	struct error abort_reason, last_failure;
	unsigned n_failures;
	uint64_t retry_ns; /* 0 unless it waits for the next try */
	uint64_t stop_by_ns; /* 0 until the daemon stops */

	pthread_mutex_t lock; /* for the next five */
	pthread_cond_t fed;
	struct output_batch pending;
	bool has_pending;
	pid_t writer_pid, writer_tid; /* 0 while nobody writes */
	atomic_bool aborted, keeps_part;

	struct spool_reader reader;
	struct output_result result; /* the job's, until it is done */
};

/* Files of these file systems judge a write by the writer's privileges, which would be ours. */
static bool is_kernel_interface(int fd)
{
	static const unsigned long magics[] = {
		PROC_SUPER_MAGIC,   SYSFS_MAGIC,	 TRACEFS_MAGIC,	   DEBUGFS_MAGIC,
		CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, SECURITYFS_MAGIC, SELINUX_MAGIC,
	};
	struct statfs system;
	if (fstatfs(fd, &system) < 0)
		return true;
	array_foreach(magic, magics)
		if ((unsigned long)system.f_type == *magic)
			return true;
	return false;
}

/* For a refusal before anything is started. The guard is is_kernel_interface(), which may wait. */
static bool has_kernel_path(int fd)
{
	char link[32], path[8] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 &&
	       (text_after(path, "/proc/") || text_after(path, "/sys/"));
}

/* Unlike fstat(), this asks no server. */
static int read_type(int fd, struct statx *ret)
{
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, ret);
}

int output_check_fd(int fd, struct error *err)
{
	struct statx status;
	if (fd < 0 || read_type(fd, &status) < 0)
		return error_say(err, -EBADF, "the request carries no descriptor to write to");
	if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return error_say(err, -EBADF, "the output is not open for writing");

	int family = AF_UNSPEC;
	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) });
	if (S_ISFIFO(status.stx_mode) || (S_ISREG(status.stx_mode) && !has_kernel_path(fd)) ||
	    family == AF_UNIX || family == AF_INET || family == AF_INET6)
		return 0;
	/* /dev/null and /dev/full */
	if (S_ISCHR(status.stx_mode) && status.stx_rdev_major == MEMORY_DEVICE_MAJOR &&
	    (status.stx_rdev_minor == 3 || status.stx_rdev_minor == 7))
		return 0;
	return error_say(err, -EINVAL, NOT_AN_OUTPUT);
}

static int take_batch(struct output *output, struct output_batch *batch)
{
	pthread_mutex_lock(&output->lock);
	while (!output->has_pending && !output->aborted)
		pthread_cond_wait(&output->fed, &output->lock);
	*batch = output->pending;
	if (output->plan.retry_until_ns) {
		/* Its only batch stays, for the next try. */
		batch->meta = (struct buffer){ .failed = output->pending.meta.failed };
		buffer_put(&batch->meta, output->pending.meta.data, output->pending.meta.size);
	} else {
		output->pending = (struct output_batch){ 0 };
		output->has_pending = false;
	}
	int r = output->aborted ? -ECANCELED : 0;
	pthread_mutex_unlock(&output->lock);
	return r;
}

static void set_writer(struct output *output, pid_t pid, pid_t tid)
{
	pthread_mutex_lock(&output->lock);
	output->writer_pid = pid;
	output->writer_tid = tid;
	pthread_mutex_unlock(&output->lock);
}

static void write_file(void *argument)
{
	struct output *output = argument;
	struct error *err = &output->result.error;
	struct copier copier = {
		.plan = &output->plan,
		.reader = &output->reader,
		.pin = &output->pin,
		.result = &output->result,
		.aborted = &output->aborted,
		.keeps_part = &output->keeps_part,
		.fd = take_fd(output->plan.fd),
	};
	uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	set_writer(output, getpid(), gettid());

	int r = copier.fd >= 0 && is_kernel_interface(copier.fd)
			? error_say(err, -EINVAL, NOT_AN_OUTPUT)
			: copier_begin(&copier, err);
	for (struct output_batch batch = { 0 };
	     r == 0 && !batch.closing_ns && !output->result.existed;) {
		r = take_batch(output, &batch);
		if (r == 0)
			r = copier_write(&copier, &batch, err);
		buffer_deinit(&batch.meta);
	}
	output->result.code = copier_end(&copier, r, err);
	set_writer(output, 0, 0);
	output->result.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
}

static bool is_stream(const struct output *output)
{
	return output->plan.end_offset == UINT64_MAX;
}

static bool may_wait_for_disk(const struct output_plan *plan)
{
	struct statx status;
	if (plan->fd < 0 || plan->earlier.from_ns < plan->earlier.to_ns ||
	    read_type(plan->fd, &status) < 0)
		return true;
	/* A file in memory has seals. */
	return S_ISREG(status.stx_mode) && fcntl(plan->fd, F_GET_SEALS) < 0;
}

static void try_writing(struct job *job)
{
	struct output *output = container_of(job, struct output, job);
	/* A private daemon has no successor to hold up. */
	if (!output->daemon->is_private && may_wait_for_disk(&output->plan))
		run_apart(write_file, output);
	else
		write_file(output);
}

static void plan_deinit(struct output_plan *plan)
{
	message_free(take_ptr(plan->header));
	buffer_deinit(&plan->catalog);
	while (plan->extra) {
		struct chunk *chunk = plan->extra;
		plan->extra = chunk->next;
		chunk_free(chunk);
	}
}

static void output_free(struct output *output)
{
	closer_take(output->daemon->closer, output->charge.user, &output->plan.fd, 1);
	ring_unpin(output->plan.ring, &output->pin);
	charge_release(&output->charge);
	plan_deinit(&output->plan);
	buffer_deinit(&output->pending.meta);
	pthread_cond_destroy(&output->fed);
	pthread_mutex_destroy(&output->lock);
	free(output);
}
DEFINE_CLEANUP(struct output *, output_free);

static void conclude(struct output *taken)
{
	_cleanup_(output_freep) struct output *output = taken;
	struct daemon *daemon = output->daemon;
	struct output **link = &daemon->outputs;
	while (*link != output)
		link = &(*link)->next;
	*link = output->next;

	struct output_result *result = &output->result;
	result->spool_id = output->plan.spool_id;
	result->lacks_events = output->plan.lacks_events;
	if (result->code < 0 && output->abort_reason.code < 0) {
		result->error = output->abort_reason;
		result->code = output->abort_reason.code;
	}
	result->is_left_to_successor = result->code < 0 && output->plan.is_stored &&
				       daemon->is_stopping &&
				       daemon->teardown == TEARDOWN_HAND_OVER;
	/* Also one that existed: the daemon that wrote it did not live to see it finished. */
	if (result->spool_id[0] && !result->is_left_to_successor)
		saved_announce(daemon, output->plan.header, result);
	if (output->handler)
		output->handler(result, output->userdata);
}

static void on_tried(struct job *job, int code)
{
	struct output *output = container_of(job, struct output, job);
	const struct output_result *result = &output->result;
	uint64_t now_ns = clock_boot_ns();
	/* -ERANGE is a time that nothing holds any more. */
	if (result->code == 0 || result->code == -ERANGE || output->aborted ||
	    output->daemon->is_stopping || now_ns >= output->plan.retry_until_ns) {
		conclude(output);
		return;
	}

	if (output->n_failures++ == 0)
		log_warning("could not save %s yet, and will try for %s: %s", output->plan.spool_id,
			    format_time(output->plan.retry_until_ns - now_ns).text,
			    result->error.text);
	output->last_failure = result->error;
	output->retry_ns = now_ns + MIN(output->n_failures * RETRY_STEP_NS, RETRY_PAUSE_MAX_NS);
}

static bool queue_try(struct output *output)
{
	enum output_queue queue = output->plan.spool_id[0]			   ? QUEUE_SAVES
				  : output->charge.user == 0 && !is_stream(output) ? QUEUE_ROOT
										   : QUEUE_CLIENTS;
	output->result = (struct output_result){ 0 };
	output->job = (struct job){ .run = try_writing, .done = on_tried };
	bool is_queued = job_queue_add(output->daemon->output_queues->of[queue], &output->job);
	if (is_queued)
		output->retry_ns = 0;
	return is_queued;
}

static void on_interrupt(int signal_number)
{
}

static int launch(struct output *output, int fd, struct error *err)
{
	/* A budget that is used up must not cost a save. A session has only a few at a time. */
	int r = 0;
	if (fd < 0)
		charge_force(&output->charge, OUTPUT_BYTES);
	else
		r = charge_add(&output->charge, OUTPUT_BYTES, "writing a trace", err);
	if (r < 0)
		return r;
	if (!output->plan.header || output->plan.catalog.failed)
		return error_no_memory(err);
	output->plan.header->awaits_names = output->plan.spool_id[0] != '\0';

	if (fd >= 0) {
		output->plan.fd = spawn_keep_clear(fd);
		if (output->plan.fd < 0)
			return error_set(err, output->plan.fd, "keeping the output's descriptor");
	}

	sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
	return queue_try(output) ? 0 : error_say(err, -EBUSY, "too many traces are being written");
}

int output_start(struct daemon *daemon, struct output_plan *plan, uid_t user,
		 output_handler handler, void *userdata, struct output **ret, struct error *err)
{
	_cleanup_(output_freep) struct output *output = malloc(sizeof(*output));
	if (!output) {
		plan_deinit(plan);
		return error_no_memory(err);
	}

	*output = (struct output){
		.daemon = daemon,
		.plan = *plan,
		.charge = { .budget = daemon->budget, .user = user },
		.handler = handler,
		.userdata = userdata,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.fed = PTHREAD_COND_INITIALIZER,
		.reader = { daemon->spool },
	};
	output->plan.fd = -1;
	ring_pin(plan->ring, &output->pin, plan->from_offset, plan->end_offset);

	int r = launch(output, plan->fd, err);
	if (r < 0)
		return r;
	output->next = daemon->outputs;
	*ret = daemon->outputs = take_ptr(output);
	return 0;
}

void output_feed(struct output *output, const struct output_batch *batch)
{
	/* A batch that is still waiting grows, so a stalled reader costs no queue. */
	pthread_mutex_lock(&output->lock);
	struct buffer meta = output->pending.meta;
	buffer_put(&meta, batch->meta.data, batch->meta.size);
	meta.failed |= batch->meta.failed || meta.size > OUTPUT_BACKLOG_MAX_BYTES;
	output->pending = *batch;
	output->pending.meta = meta;
	output->has_pending = true;
	pthread_cond_signal(&output->fed);
	pthread_mutex_unlock(&output->lock);
}

/* The signal may come just before the write that it is meant to break, so each tick repeats it. */
static void interrupt(struct output *output)
{
	pthread_mutex_lock(&output->lock);
	output->aborted = true;
	output->pin.end = MIN(output->pin.end, output->plan.ring->log.end);
	pthread_cond_signal(&output->fed);
	if (output->writer_tid)
		tgkill(output->writer_pid, output->writer_tid, INTERRUPT_SIGNAL);
	pthread_mutex_unlock(&output->lock);
	if (output->retry_ns)
		queue_try(output); /* which ends it */
}

const struct error *output_last_failure(const struct output *output)
{
	return output->n_failures > 0 ? &output->last_failure : NULL;
}

void outputs_detach(struct daemon *daemon, const void *userdata)
{
	for (struct output *output = daemon->outputs; output; output = output->next) {
		if (output->userdata == userdata) {
			output->handler = NULL;
			output->plan.is_stored = false;
		}
	}
}

void output_abort(struct output *output, const struct error *why)
{
	output->abort_reason = *why;
	interrupt(output);
}

void output_cancel(struct output *output)
{
	output->handler = NULL;
	error_describe(&output->abort_reason, -ECANCELED, false, "writing was cancelled");
	interrupt(output);
}

/* Whoever waits hears at once, unless the file may yet appear in the spool. */
static void fail(struct output *output)
{
	interrupt(output);
	if (!output->handler || output->plan.spool_id[0])
		return;
	struct output_result result = { output->abort_reason.code, output->abort_reason,
					.lacks_events = output->plan.lacks_events, .spool_id = "" };
	take_ptr(output->handler)(&result, output->userdata);
}

static int check_overhang(struct output *output, struct error *err)
{
	uint64_t bytes = ring_overhang_bytes(output->plan.ring, &output->pin);
	if (is_stream(output) && bytes > OUTPUT_BACKLOG_MAX_BYTES)
		return error_say(err, -ENOBUFS,
				 "the output has fallen more than %s behind; use a faster disk or "
				 "reader, or record fewer events",
				 format_size(OUTPUT_BACKLOG_MAX_BYTES).text);
	if (bytes + OUTPUT_BYTES <= output->charge.bytes)
		return 0;

	uint64_t more_bytes = bytes + OUTPUT_BYTES - output->charge.bytes;
	/* The stretch of a due save has an end, and is no larger than its ring. */
	if (output->plan.retry_until_ns && output->charge.user == 0) {
		charge_force(&output->charge, more_bytes);
		return 0;
	}
	return charge_add(&output->charge, more_bytes,
			  output->plan.spool_id[0] ? "waiting for the spool"
						   : "waiting for a slow reader",
			  err);
}

/* A save has nowhere else to go, and waits. */
static int check_reading(const struct output *output, struct error *err)
{
	struct spool *spool = output->daemon->spool;
	if (output->plan.spool_id[0] || !spool_hangs(spool, &output->reader))
		return 0;
	return error_cure(err, spool_hang_error(spool, err),
			  "run the command again, to get what the ring holds");
}

void outputs_tick(struct daemon *daemon)
{
	for (struct output *output = daemon->outputs; output; output = output->next) {
		if (output->abort_reason.code < 0 ||
		    check_overhang(output, &output->abort_reason) < 0 ||
		    check_reading(output, &output->abort_reason) < 0)
			fail(output);
		else if (output->retry_ns && clock_boot_ns() >= output->retry_ns)
			queue_try(output);
	}
}

/* Returns whether it is still worth waiting for. */
static bool hurry(struct output *output, uint64_t limit_ns)
{
	bool is_for_good = output->daemon->teardown == TEARDOWN_STOP;
	uint64_t now_ns = clock_boot_ns();
	if (!output->stop_by_ns && output->aborted)
		output->stop_by_ns = now_ns;
	else if (!output->stop_by_ns)
		output->stop_by_ns = output->plan.is_stored && !is_for_good
					     ? MIN(limit_ns, now_ns + STORED_GRACE_NS)
					     : limit_ns;
	if (output->retry_ns)
		queue_try(output); /* its last */

	if (now_ns >= output->stop_by_ns) {
		if (!output->aborted) {
			output->keeps_part = is_for_good || !output->plan.is_stored;
			error_describe(&output->abort_reason, -ECANCELED, false,
				       "tracedd had to stop before the trace was written");
		}
		fail(output);
	}
	return now_ns < output->stop_by_ns + ABORT_NS;
}

void outputs_finish(struct daemon *daemon)
{
	uint64_t limit_ns = clock_boot_ns() + GRACE_NS;
	for (;;) {
		bool waits = false;
		for (struct output *output = daemon->outputs; output; output = output->next)
			waits |= hurry(output, limit_ns);
		if (!waits || sd_event_run(daemon->loop, WAIT_STEP_US) < 0)
			break;
	}

	for (const struct output *output = daemon->outputs; output; output = output->next)
		if (output->keeps_part && output->plan.spool_id[0])
			log_error("could not save %s: its disk does not answer",
				  output->plan.spool_id);
}
