#include "daemon/unwind/helper_process.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/host/confine.h"
#include "daemon/unwind/paths.h"
#include "daemon/unwind/protocol.h"

#define HELPER_NAME "tracedd-unwind"

int helper_program_find(struct helper_program *ret, struct error *err)
{
	char self[PATH_MAX] = "";
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return error_set(err, -errno, "looking for " HELPER_NAME " beside the daemon");
	int folder_length = (int)(strrchr(self, '/') - self);

	static const char *const folders[] = { "daemon/unwind/helper", UNWIND_HELPER_FROM_BINDIR };
	array_foreach(folder, folders) {
		snprintf(ret->path, sizeof(ret->path), "%.*s/%s/" HELPER_NAME, folder_length, self,
			 *folder);
		if (access(ret->path, X_OK) == 0) {
			confine_choose_user(&ret->uid, &ret->gid);
			return 0;
		}
	}
	return error_say(err, -ENOENT,
			 "--stacks dwarf needs %s, which is missing; reinstall tracedd, or use "
			 "--stacks fp",
			 ret->path);
}

static int spawn(const struct helper_program *program, int socket_fd, int queue_fd, pid_t *ret)
{
	/* Out of the way of the numbers that they are about to get. */
	_cleanup_close_ int high_socket = fcntl(socket_fd, F_DUPFD_CLOEXEC, UNWIND_QUEUE_FD + 1);
	_cleanup_close_ int high_queue = fcntl(queue_fd, F_DUPFD_CLOEXEC, UNWIND_QUEUE_FD + 1);
	if (high_socket < 0 || high_queue < 0)
		return -errno;

	char uid[16], gid[16];
	snprintf(uid, sizeof(uid), "%u", program->uid);
	snprintf(gid, sizeof(gid), "%u", program->gid);
	char *arguments[] = { HELPER_NAME, UNWIND_PROTOCOL, uid, gid, NULL };
	char *environment[] = { NULL };

	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	int r = posix_spawn_file_actions_adddup2(&actions, high_socket, UNWIND_SOCKET_FD);
	if (r == 0)
		r = posix_spawn_file_actions_adddup2(&actions, high_queue, UNWIND_QUEUE_FD);
	if (r == 0)
		r = posix_spawn(ret, program->path, &actions, NULL, arguments, environment);
	posix_spawn_file_actions_destroy(&actions);
	return -r;
}

int helper_process_start(struct helper_process *process, const struct helper_program *program,
			 int queue_fd, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, -errno, "making a socket for " HELPER_NAME);
	_cleanup_close_ int ours = pair[0], theirs = pair[1];

	pid_t pid = 0;
	int r = fcntl(ours, F_SETFL, O_NONBLOCK) < 0 ? -errno
						     : spawn(program, theirs, queue_fd, &pid);
	if (r < 0)
		return error_set(err, r, "starting %s", program->path);
	*process = (struct helper_process){ .pid = pid, .socket_fd = take_fd(ours) };
	return 0;
}

int helper_process_end(struct helper_process *process)
{
	int status = 0;
	if (process->pid == 0)
		return status;
	kill(process->pid, SIGKILL);
	while (waitpid(process->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	closep(&process->socket_fd);
	process->pid = 0;
	return status;
}
