#include "daemon/output/output.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/wire.h"
#include "daemon/core/budget.h"
#include "daemon/output/copier.h"
#include "daemon/output/saved.h"

/* Breaks a thread out of a write that blocks. */
#define INTERRUPT_SIGNAL SIGRTMIN
/* A thread, its buffers and a compressor. */
#define OUTPUT_BYTES (2 * MIB)
#define MEMORY_DEVICE_MAJOR 1

struct output {
	struct daemon *daemon;
	struct output *next;
	struct output_plan plan;
	struct ring_pin pin;
	struct charge charge;
	output_handler handler;
	void *userdata;
	struct error abort_reason;

	pthread_t thread;
	int ended_fd;
	sd_event_source *ended;

	pthread_mutex_t lock; /* for the next three */
	pthread_cond_t fed;
	struct output_batch pending;
	bool has_pending;
	atomic_bool aborted;

	struct output_result result; /* the thread's, until it is joined */
};

Tracedd__Clocks output_read_clocks(void)
{
	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
	clocks.boot_ns = clock_boot_ns();
	clocks.realtime_ns = clock_read_ns(CLOCK_REALTIME);
	clocks.monotonic_ns = clock_monotonic_ns();
	clocks.monotonic_raw_ns =
		clock_read_ns(CLOCK_MONOTONIC_RAW) - clock_own_offsets.monotonic_ns;
	return clocks;
}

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

int output_check_fd(int fd, struct error *err)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_say(err, -EBADF, "the request carries no descriptor to write to");
	if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return error_say(err, -EBADF, "the output is not open for writing");

	int family = AF_UNSPEC;
	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) });
	if (S_ISFIFO(status.st_mode) || (S_ISREG(status.st_mode) && !is_kernel_interface(fd)) ||
	    family == AF_UNIX || family == AF_INET || family == AF_INET6)
		return 0;
	/* /dev/null and /dev/full */
	if (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEMORY_DEVICE_MAJOR &&
	    (minor(status.st_rdev) == 3 || minor(status.st_rdev) == 7))
		return 0;
	return error_say(err, -EINVAL, "the output must be an ordinary file, a pipe or a socket");
}

static int take_batch(struct output *output, struct output_batch *batch)
{
	pthread_mutex_lock(&output->lock);
	while (!output->has_pending && !output->aborted)
		pthread_cond_wait(&output->fed, &output->lock);
	*batch = output->pending;
	output->pending = (struct output_batch){ 0 };
	output->has_pending = false;
	int r = output->aborted ? -ECANCELED : 0;
	pthread_mutex_unlock(&output->lock);
	return r;
}

static void *output_main(void *userdata)
{
	struct output *output = userdata;
	struct error *err = &output->result.error;
	struct copier copier = {
		.plan = &output->plan,
		.spool = output->daemon->spool,
		.pin = &output->pin,
		.result = &output->result,
		.aborted = &output->aborted,
		.fd = take_fd(output->plan.fd),
	};
	pthread_setname_np(pthread_self(), "tracedd-output");

	int r = copier_begin(&copier, err);
	for (struct output_batch batch = { 0 }; r == 0 && !batch.closing_ns;) {
		r = take_batch(output, &batch);
		if (r == 0)
			r = copier_write(&copier, &batch, err);
		buffer_deinit(&batch.meta);
	}
	output->result.code = copier_end(&copier, r, err);
	output->result.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	eventfd_write(output->ended_fd, 1);
	return NULL;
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
	sd_event_source_disable_unref(output->ended);
	closep(&output->ended_fd);
	closep(&output->plan.fd);
	ring_unpin(output->plan.ring, &output->pin);
	charge_release(&output->charge);
	plan_deinit(&output->plan);
	buffer_deinit(&output->pending.meta);
	pthread_cond_destroy(&output->fed);
	pthread_mutex_destroy(&output->lock);
	free(output);
}
DEFINE_CLEANUP(struct output *, output_free);

static int on_ended(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	_cleanup_(output_freep) struct output *output = userdata;
	pthread_join(output->thread, NULL);

	struct output **link = &output->daemon->outputs;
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
	if (result->spool_id[0])
		saved_announce(output->daemon, output->plan.header, result);
	if (output->handler)
		output->handler(result, output->userdata);
	return 0;
}

static void on_interrupt(int signal_number)
{
}

static int launch(struct output *output, int fd, struct error *err)
{
	int r = charge_add(&output->charge, OUTPUT_BYTES, "writing a trace", err);
	if (r < 0)
		return r;
	if (!output->plan.header || output->plan.catalog.failed)
		return error_no_memory(err);

	if (fd >= 0) {
		output->plan.fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
		if (output->plan.fd < 0)
			return error_set(err, -errno, "keeping the output's descriptor");
	}

	sigaction(INTERRUPT_SIGNAL, &(struct sigaction){ .sa_handler = on_interrupt }, NULL);
	output->ended_fd = eventfd(0, EFD_CLOEXEC);
	r = output->ended_fd < 0 ? -errno
				 : sd_event_add_io(output->daemon->loop, &output->ended,
						   output->ended_fd, EPOLLIN, on_ended, output);
	if (r >= 0)
		r = -pthread_create(&output->thread, NULL, output_main, output);
	return r < 0 ? error_set(err, r, "starting a thread to write the trace") : 0;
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
		.ended_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.fed = PTHREAD_COND_INITIALIZER,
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
	pthread_mutex_unlock(&output->lock);
	pthread_kill(output->thread, INTERRUPT_SIGNAL);
}

void outputs_detach(struct daemon *daemon, const void *userdata)
{
	for (struct output *output = daemon->outputs; output; output = output->next)
		if (output->userdata == userdata)
			output->handler = NULL;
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
	if (output->plan.end_offset == UINT64_MAX && bytes > OUTPUT_BACKLOG_MAX_BYTES)
		return error_say(err, -ENOBUFS,
				 "the output has fallen more than %s behind; use a faster disk or "
				 "reader, or record fewer events",
				 format_size(OUTPUT_BACKLOG_MAX_BYTES).text);
	if (bytes + OUTPUT_BYTES <= output->charge.bytes)
		return 0;
	return charge_add(&output->charge, bytes + OUTPUT_BYTES - output->charge.bytes,
			  "waiting for a slow reader", err);
}

void outputs_enforce_limits(struct daemon *daemon)
{
	for (struct output *output = daemon->outputs; output; output = output->next)
		if (output->abort_reason.code < 0 ||
		    check_overhang(output, &output->abort_reason) < 0)
			fail(output);
}

void outputs_abort(struct daemon *daemon, const char *why)
{
	for (struct output *output = daemon->outputs; output; output = output->next) {
		error_describe(&output->abort_reason, -ECANCELED, false, "%s", why);
		fail(output);
	}
}
