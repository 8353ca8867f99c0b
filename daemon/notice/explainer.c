#include "daemon/notice/explainer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/host/confine.h"
#include "daemon/core/spawn.h"

#define DEADLINE_NS (25 * NS_PER_S)
#define OUTPUT_MAX_BYTES (2 * MIB)
#define READ_BYTES (16 * KIB)
#define POLL_MS 200

/* `streams` become its standard input, output and error. */
static int spawn(const struct explanation *run, const int streams[static 3], pid_t *ret,
		 struct error *err)
{
	char self[PATH_MAX] = "", path[PATH_MAX], min[32], from[32];
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(err, -errno, "looking for tracectl beside the daemon");
	snprintf(path, sizeof(path), "%.*s/tracectl", (int)(strrchr(self, '/') - self), self);
	snprintf(min, sizeof(min), "%" PRIu64 "us", run->min_ns / NS_PER_US);
	snprintf(from, sizeof(from), "+%" PRIu64 "us", run->after_start_ns / NS_PER_US);
	char *scope = run->scope[0] ? (char *)run->scope : NULL;
	char *kind_flag = run->is_of_usage ? "--usage-rows" : "--json";
	char *arguments[] = { "tracectl", "stalls", "--for-daemon", kind_flag, "--min",
			      min,	  "--from", from,	    "-",       scope,
			      NULL };
	char *environment[] = { CONFINED_VARIABLE "=1", NULL };

	struct spawn_request request = {
		path, arguments, environment, { streams[0], streams[1], streams[2] }, .n_fds = 3
	};
	return spawn_program(&request, ret, err);
}

static int read_rows(struct explanation *run, int fd, struct error *err)
{
	uint64_t deadline_ns = clock_monotonic_ns() + DEADLINE_NS;
	while (!run->is_cancelled && clock_monotonic_ns() < deadline_ns) {
		if (poll(&(struct pollfd){ fd, POLLIN }, 1, POLL_MS) <= 0)
			continue;
		uint8_t *room = buffer_reserve(&run->rows, READ_BYTES);
		ssize_t size = room ? read(fd, room, READ_BYTES) : 0;
		if (size == 0)
			return room ? 0 : error_no_memory(err);
		run->rows.size += (size_t)MAX(size, 0);
		if (run->rows.size > OUTPUT_MAX_BYTES)
			return error_say(err, -EFBIG, "tracectl printed more than %s",
					 format_size(OUTPUT_MAX_BYTES).text);
	}
	return error_say(err, -ETIMEDOUT, "tracectl did not finish within %s",
			 format_time(DEADLINE_NS).text);
}

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

static int describe_exit(int status, int errors_fd, struct error *err)
{
	if (WIFSIGNALED(status))
		return error_say(err, -EIO, "tracectl died of signal %d", WTERMSIG(status));
	char text[256] = "";
	if (read(errors_fd, text, sizeof(text) - 1) <= 0)
		return error_say(err, -EIO, "tracectl ended with status %d", WEXITSTATUS(status));
	return error_say(err, -EIO, "%s", text_trim(text));
}

static int explain(struct explanation *run, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_set(err, -errno, "making a pipe");
	_cleanup_close_ int rows_fd = ends[0], their_rows_fd = ends[1];
	/* Nobody reads this one until the end, so it must not hold up the writer. */
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_set(err, -errno, "making a pipe");
	_cleanup_close_ int errors_fd = ends[0], their_errors_fd = ends[1];

	pid_t pid = 0;
	lseek(run->trace_fd, 0, SEEK_SET);
	int r = spawn(run, (int[]){ run->trace_fd, their_rows_fd, their_errors_fd }, &pid, err);
	if (r < 0)
		return r;
	/* A server that has merely become busy must not have to share its CPU with us. */
	if (run->is_doubtful)
		sched_setscheduler(pid, SCHED_IDLE, &(struct sched_param){ 0 });
	closep(&their_rows_fd);
	r = read_rows(run, rows_fd, err);

	/* If it has closed its output by exiting, its status is settled already. */
	kill(pid, SIGKILL);
	int status = 0;
	struct rusage usage = { 0 };
	while (wait4(pid, &status, 0, &usage) < 0 && errno == EINTR)
		continue;
	run->cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
	return r < 0 || status == 0 ? r : describe_exit(status, errors_fd, err);
}

void explanation_run(struct job *job)
{
	struct explanation *run = container_of(job, struct explanation, job);
	buffer_clear(&run->rows);
	run->cpu_ns = 0;
	run->code = explain(run, &run->error);
	closep(&run->trace_fd);
	run->is_done = true;
}
