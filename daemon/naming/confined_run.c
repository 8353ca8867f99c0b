#include "daemon/naming/confined_run.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/host/confine.h"
#include "daemon/core/spawn.h"

#define READ_BYTES (64 * KIB)
#define POLL_MS 200
#define LOAN_PATIENCE_S 3
#define N_STREAMS (LOAN_NOTES_FD + 1)
static_assert(N_STREAMS <= SPAWN_FDS_MAX, "room for all");

/* By the numbers that they have in the process. */
struct streams {
	int ours[N_STREAMS], theirs[N_STREAMS];
	uint64_t last_loan;
};

static void streams_deinit(struct streams *streams)
{
	for (int i = 0; i < N_STREAMS; i++) {
		closep(&streams->ours[i]);
		closep(&streams->theirs[i]);
	}
}

static bool give(struct streams *streams, int number, int fd)
{
	streams->theirs[number] = fcntl(fd, F_DUPFD_CLOEXEC, N_STREAMS);
	return streams->theirs[number] >= 0;
}

static bool give_end(struct streams *streams, int number, const int ends[static 2])
{
	_cleanup_close_ int theirs = ends[1];
	streams->ours[number] = ends[0];
	return give(streams, number, theirs);
}

static bool open_loans(struct streams *streams)
{
	int ends[2];
	struct timeval patience = { .tv_sec = LOAN_PATIENCE_S };
	int notes_fd = streams->ours[LOAN_NOTES_FD] =
		memfd_create("tracedd-notes", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	return notes_fd >= 0 && ftruncate(notes_fd, LOAN_NOTES_MAX_BYTES) == 0 &&
	       fcntl(notes_fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
	       give(streams, LOAN_NOTES_FD, notes_fd) &&
	       socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
	       give_end(streams, LOAN_SOCKET_FD, ends) &&
	       setsockopt(streams->theirs[LOAN_SOCKET_FD], SOL_SOCKET, SO_RCVTIMEO, &patience,
			  sizeof(patience)) == 0;
}

static bool open_streams(const struct confined_run *run, struct streams *streams)
{
	int ends[2];
	lseek(run->input_fd, 0, SEEK_SET);
	/* Nobody reads its errors until the end, so they must not hold it up. */
	return give(streams, STDIN_FILENO, run->input_fd) && pipe2(ends, O_CLOEXEC) == 0 &&
	       give_end(streams, STDOUT_FILENO, ends) && pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 &&
	       give_end(streams, STDERR_FILENO, ends) && (!run->lender || open_loans(streams));
}

static int spawn(const struct confined_run *run, const struct streams *streams, pid_t *ret,
		 struct error *err)
{
	char self[PATH_MAX] = "", path[PATH_MAX];
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(err, -errno, "looking for tracectl beside the daemon");
	snprintf(path, sizeof(path), "%.*s/tracectl", (int)(strrchr(self, '/') - self), self);
	char *environment[] = { CONFINED_VARIABLE "=1", run->lender ? LOAN_VARIABLE "=1" : NULL,
				NULL };

	struct spawn_request request = { path, (char *const *)run->arguments, environment };
	for (; request.n_fds < N_STREAMS && streams->theirs[request.n_fds] >= 0; request.n_fds++)
		request.fds[request.n_fds] = streams->theirs[request.n_fds];
	return spawn_program(&request, ret, err);
}

/* 1 while there may be more. */
static int read_output(struct confined_run *run, int fd, struct error *err)
{
	uint8_t *room = buffer_reserve(run->output, READ_BYTES);
	ssize_t size = room ? read(fd, room, READ_BYTES) : 0;
	if (size == 0)
		return room ? 0 : error_no_memory(err);
	run->output->size += (size_t)MAX(size, 0);
	int r = run->take_output ? run->take_output(run, err) : 0;
	if (r >= 0 && run->output->size > run->output_max_bytes)
		return error_say(err, -EFBIG, "tracectl printed more than %s",
				 format_size(run->output_max_bytes).text);
	return r < 0 ? r : 1;
}

static int attend(struct confined_run *run, struct streams *streams, struct error *err)
{
	struct pollfd watched[] = { { streams->ours[STDOUT_FILENO], POLLIN },
				    { streams->ours[LOAN_SOCKET_FD], POLLIN } };
	uint64_t deadline_ns = clock_monotonic_ns() + run->patience_ns;
	while (!*run->is_cancelled && clock_monotonic_ns() < deadline_ns) {
		if (poll(watched, ARRAY_SIZE(watched), POLL_MS) <= 0)
			continue;
		if (watched[1].revents & POLLHUP) {
			watched[1].fd = -1;
		} else if (watched[1].revents) {
			streams->last_loan = lender_serve(run->lender, watched[1].fd, run->terms);
			if (run->borrowing_patience_ns)
				deadline_ns = MIN(deadline_ns, clock_monotonic_ns() +
								       run->borrowing_patience_ns);
			run->has_borrowed = true;
		}
		int r = watched[0].revents ? read_output(run, watched[0].fd, err) : 1;
		if (r <= 0)
			return r;
	}
	return error_say(err, -ETIMEDOUT, "tracectl did not finish within %s",
			 format_time(run->patience_ns).text);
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

int confined_run(struct confined_run *run, struct error *err)
{
	_cleanup_(streams_deinit) struct streams streams = { { -1, -1, -1, -1, -1 },
							     { -1, -1, -1, -1, -1 } };
	run->has_borrowed = run->has_banned = false;
	buffer_clear(run->output);
	if (!open_streams(run, &streams))
		return error_set(err, -errno, "making the descriptors for tracectl");
	pid_t pid = 0;
	int r = spawn(run, &streams, &pid, err);
	if (r < 0)
		return r;
	if (run->is_idle)
		sched_setscheduler(pid, SCHED_IDLE, &(struct sched_param){ 0 });
	array_foreach(fd, streams.theirs)
		closep(fd);
	r = attend(run, &streams, err);

	/* If it has closed its output by exiting, its status is settled already. */
	kill(pid, SIGKILL);
	int status = 0;
	struct rusage usage = { 0 };
	while (wait4(pid, &status, 0, &usage) < 0 && errno == EINTR)
		continue;
	run->cpu_ns += timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
	if (r < 0)
		return r;

	run->has_banned = WIFSIGNALED(status) && streams.last_loan && !run->terms.is_asked;
	if (run->has_banned)
		lender_ban(run->lender, streams.last_loan);
	if (status != 0)
		return describe_exit(status, streams.ours[STDERR_FILENO], err);
	if (run->lender && run->keeps_notes)
		lender_keep_notes(run->lender, streams.ours[LOAN_NOTES_FD]);
	return 0;
}
