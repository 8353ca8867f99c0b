#include "daemon/unwind/helper_process.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/host/confine.h"
#include "daemon/core/spawn.h"
#include "daemon/unwind/paths.h"
#include "daemon/unwind/protocol.h"

#define HELPER_NAME "tracedd-unwind"
#define DEATH_WAIT_MS 1000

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

static int spawn(const struct helper_program *program, int socket_fd, int queue_fd, pid_t *ret,
		 struct error *err)
{
	char uid[16], gid[16];
	snprintf(uid, sizeof(uid), "%u", program->uid);
	snprintf(gid, sizeof(gid), "%u", program->gid);
	char *arguments[] = { HELPER_NAME, UNWIND_PROTOCOL, uid, gid, NULL };
	char *environment[] = { NULL };

	static_assert(UNWIND_QUEUE_FD == UNWIND_SOCKET_FD + 1, "they are numbered in order");
	struct spawn_request request = { program->path, arguments,
					 environment,	{ socket_fd, queue_fd },
					 .n_fds = 2,	.first_number = UNWIND_SOCKET_FD };
	return spawn_program(&request, ret, err);
}

int helper_process_start(struct helper_process *process, const struct helper_program *program,
			 int queue_fd, struct error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, -errno, "making a socket for " HELPER_NAME);
	_cleanup_close_ int ours = pair[0], theirs = pair[1];

	pid_t pid = 0;
	if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
		return error_set(err, -errno, "making a socket for " HELPER_NAME);
	int r = spawn(program, theirs, queue_fd, &pid, err);
	if (r < 0)
		return r;
	*process = (struct helper_process){ .pid = pid, .socket_fd = take_fd(ours) };
	return 0;
}

int helper_process_end(struct helper_process *process)
{
	int status = 0;
	if (process->pid == 0)
		return status;
	kill(process->pid, SIGKILL);
	/* A file system that hangs can keep it from dying. It is then left as a zombie to be. */
	for (int n = 0; n < DEATH_WAIT_MS && waitpid(process->pid, &status, WNOHANG) == 0; n++)
		usleep(1000);
	closep(&process->socket_fd);
	process->pid = 0;
	return status;
}
