#include "client/commands/program.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/text.h"

#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

static int check_executable(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || access(path, X_OK) < 0)
		return -errno;
	return S_ISREG(status.st_mode) ? 0 : -EISDIR;
}

/* Searching first keeps a typo from starting a recording, and failed execs out of the trace. */
static int find_executable(const char *name, char path[static PATH_MAX])
{
	text_copy(path, PATH_MAX, name);
	if (!*name || strchr(name, '/'))
		return check_executable(name);

	int result = -ENOENT;
	const char *folder = getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin";
	for (;; folder++) {
		int length = (int)strcspn(folder, ":");
		snprintf(path, PATH_MAX, "%.*s/%s", length ? length : 1, length ? folder : ".",
			 name);
		int r = check_executable(path);
		if (r == 0)
			return 0;
		if (r == -EACCES && access(path, F_OK) == 0)
			result = r;
		folder += length;
		if (!*folder)
			return result;
	}
}

static int refuse(struct program *program, int code, struct error *err)
{
	program->status = code == -ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
	return error_set(err, code, "cannot run '%s'", program->name);
}

static _Noreturn void run_child(int release_fd, const char *path, char **argv,
				struct program_files files)
{
	char variable[PATH_MAX + 64];
	ssize_t size = TEMP_FAILURE_RETRY(recv(release_fd, variable, sizeof(variable) - 1, 0));
	if (size <= 0)
		_exit(EXIT_FAILURE);
	variable[size] = '\0';
	if (*variable)
		putenv(variable);

	if (files.stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (files.stdin_from_null)
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	signal(SIGPIPE, SIG_DFL);

	execvp(path, argv);
	int code = -errno;
	send(release_fd, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(STATUS_NOT_FOUND);
}

int program_fork(struct program *program, char **argv, struct program_files files,
		 struct error *err)
{
	*program = (struct program){ .name = argv[0], .release_fd = -1 };
	char path[PATH_MAX];
	int r = find_executable(argv[0], path);
	if (r < 0)
		return refuse(program, r, err);

	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, -errno, "preparing to run '%s'", argv[0]);
	_cleanup_close_ int ours = pair[0], theirs = pair[1];

	/* Were it ignored, the kernel would throw the exit status away. */
	signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();
	if (pid < 0)
		return error_set(err, -errno, "forking for '%s'", argv[0]);
	if (pid == 0) {
		close(ours);
		run_child(theirs, path, argv, files);
	}

	program->pid = pid;
	program->release_fd = take_fd(ours);
	return 0;
}

int program_release(struct program *program, const char *variable, struct error *err)
{
	_cleanup_close_ int release_fd = take_fd(program->release_fd);
	if (send(release_fd, variable, strlen(variable) + 1, MSG_NOSIGNAL) < 0) {
		program_reap(program, true);
		return error_say(err, -ECHILD, "'%s' was killed before it started", program->name);
	}

	/* A successful exec closes the other end without a word. */
	int code;
	if (TEMP_FAILURE_RETRY(recv(release_fd, &code, sizeof(code), 0)) != sizeof(code))
		return 0;
	program_reap(program, true);
	return refuse(program, code, err);
}

bool program_reap(struct program *program, bool wait)
{
	if (program->pid == 0)
		return true;

	int status = 0;
	if (TEMP_FAILURE_RETRY(waitpid(program->pid, &status, wait ? 0 : WNOHANG)) == 0)
		return false;
	program->pid = 0;
	program->status =
		WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}

void program_deinit(struct program *program)
{
	if (program->release_fd < 0)
		return;
	closep(&program->release_fd);
	program_reap(program, true);
}
