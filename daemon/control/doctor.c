/* The request `doctor`: the host's checks, with those that only a daemon can try for real. */
#include <sys/random.h>

#include "common/base/file.h"
#include "common/host/host_checks.h"
#include "daemon/bpf/sched_object.h"
#include "daemon/control/connection.h"
#include "daemon/drain/drain.h"
#include "daemon/ftrace/instance.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/stalls/incidents.h"

#define TRIAL_BUFFER_BYTES (256 * KIB)
#define TRIAL_MARKER "tracedd doctor"

struct trial_pipe {
	struct drain_source source;
	bool saw_marker;
};

static uint64_t find_marker(struct drain_source *source, struct chunk_codec *codec,
			    const uint8_t *pages, size_t size)
{
	if (memmem(pages, size, TRIAL_MARKER, strlen(TRIAL_MARKER)))
		container_of(source, struct trial_pipe, source)->saw_marker = true;
	return 0;
}

static const struct drain_source_ops trial_ops = { .consume = find_marker };

/* The one event is far below the watermark, as on a quiet CPU. */
static int drain_marker(struct daemon *daemon, int instance_fd, struct error *err)
{
	int r = instance_prepare(instance_fd, TRIAL_BUFFER_BYTES, false, err);
	if (r == 0)
		r = instance_set_tracing(instance_fd, true, err);
	if (r == 0)
		r = file_write(instance_fd, "trace_marker", TRIAL_MARKER, err);
	if (r < 0)
		return r;

	cpu_set_foreach(cpu, &daemon->possible_cpus) {
		struct cpu_stats stats;
		if (instance_read_stats(instance_fd, cpu, &stats) < 0 || stats.n_unread == 0)
			continue;

		char path[48];
		snprintf(path, sizeof(path), "per_cpu/cpu%u/trace_pipe_raw", cpu);
		_cleanup_close_ int fd =
			openat(instance_fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		if (fd < 0)
			return error_set(err, -errno, "opening %s", path);

		/* A new instance's sub-buffers are one page each. */
		struct trial_pipe pipe = { .source = { .ops = &trial_ops,
						       .group = &pipe,
						       .fd = fd,
						       .cpu = cpu,
						       .page_bytes = (size_t)getpagesize(),
						       .watermark_pages = 1 } };
		drain_add(daemon->drain, &pipe.source);
		drain_finish(daemon->drain, &pipe);
		if (pipe.source.error < 0)
			return error_set(err, pipe.source.error, "reading %s", path);
		if (!pipe.saw_marker)
			return error_say(err, -ENODATA,
					 "%s did not deliver an event that the kernel holds",
					 drain_method(daemon->drain));
		return 0;
	}
	return error_say(err, -ENODATA, "the kernel did not record a marker");
}

static int try_drain(struct daemon *daemon, struct error *err)
{
	uint8_t id[INSTANCE_ID_BYTES];
	if (getrandom(id, sizeof(id), GRND_INSECURE) < 0)
		return error_set(err, -errno, "naming a tracefs instance");
	struct instance_name name = instance_name_of(id);
	_cleanup_close_ int fd = tracefs_make_instance(daemon->tracefs, name.text, err);
	if (fd < 0)
		return fd;
	int r = drain_marker(daemon, fd, err);
	tracefs_remove_instance(daemon->tracefs, name.text);
	return r;
}

int query_doctor(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	struct host_trials trials = { .drain_method = drain_method(connection->daemon->drain) };
	turns_allow_setup(&connection->daemon->turns);
	trials.drain.result = try_drain(connection->daemon, &trials.drain.error);
	trials.bpf.result = sched_object_check(&trials.bpf.error);
	trials.incidents.result = incidents_check(&trials.incidents.error);

	_cleanup_message_ Tracedd__Checks *checks = NULL;
	int r = host_checks(&trials, &checks, err);
	if (r == 0)
		connection_answer(connection, RESPONSE(DOCTOR, doctor, checks), -1);
	return r;
}
