#include "daemon/core/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (16 * KIB)
#define FIRST_CLEAR_FD 4096
#define EXIT_NOT_RUN 127

struct child {
	const struct spawn_request *request;
	int error_number;
};

/* It runs in our memory, beside our other threads, so it makes only bare system calls. */
__attribute__((no_sanitize_address)) static int child_main(void *userdata)
{
	struct child *child = userdata;
	const struct spawn_request *request = child->request;
	int past_fd = request->first_number + request->n_fds;
	for (int i = 0; i < request->n_fds; i++)
		past_fd = MAX(past_fd, request->fds[i] + 1);

	/* The kernel leaves these out of the copy, instead of closing them afterwards. */
	long r = syscall(SYS_close_range, past_fd, ~0U, CLOSE_RANGE_UNSHARE);
	if (r < 0)
		r = syscall(SYS_unshare, CLONE_FILES);
	/* In two steps, since one's new number may be another's old one. */
	for (int i = 0; i < request->n_fds && r >= 0; i++)
		r = syscall(SYS_dup3, request->fds[i], past_fd + i, O_CLOEXEC);
	for (int i = 0; i < request->n_fds && r >= 0; i++)
		r = syscall(SYS_dup3, past_fd + i, request->first_number + i, 0);
	if (r >= 0)
		syscall(SYS_execve, request->path, request->arguments, request->environment);
	child->error_number = errno;
	return EXIT_NOT_RUN;
}

static pid_t start_child(struct child *child)
{
#ifdef __SANITIZE_THREAD__
	/* ThreadSanitizer takes every clone() for a fork(). */
	pid_t pid = fork();
	if (pid == 0)
		_exit(child_main(child));
	return pid;
#else
	_Alignas(16) char stack[STACK_BYTES];
	return clone(child_main, stack + sizeof(stack),
		     CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, child);
#endif
}

int spawn_program(const struct spawn_request *request, pid_t *ret, struct error *err)
{
	struct child child = { request };
	pid_t pid = start_child(&child);
	if (pid < 0)
		return error_set(err, -errno, "starting %s", request->path);
	if (child.error_number) {
		waitpid(pid, NULL, 0);
		return error_set(err, -child.error_number, "starting %s", request->path);
	}
	*ret = pid;
	return 0;
}

int spawn_keep_clear(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_CLEAR_FD);
	if (copy < 0 && errno == EINVAL) /* the limit on descriptors is lower */
		copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
	return copy < 0 ? -errno : copy;
}

void spawn_prepare(void)
{
	int fd = spawn_keep_clear(STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}
