#include "client/commands/connection.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/control/frame.h"
#include "common/host/tracefs_mount.h"
#include "common/spans/span.h"

#define PRIVATE_FD 3
#define PRIVATE_FD_TEXT "3"

/* Returns the socket, or a negative errno. */
static int connect_to(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	text_copy(address.sun_path, sizeof(address.sun_path), path);

	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return take_fd(fd);
}

/* The tracedd beside this program, or else the one in PATH. */
static const char *find_daemon(char path[static PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof("tracedd"));
	char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
	if (!slash)
		return "tracedd";
	memcpy(slash + 1, "tracedd", sizeof("tracedd"));
	return access(path, X_OK) == 0 ? path : "tracedd";
}

/* In a session of its own, so that Ctrl-C reaches only us and we can end the recording in order. */
static int spawn_daemon(int its_fd, pid_t *ret_pid, struct error *err)
{
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, its_fd, PRIVATE_FD);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

	char path[PATH_MAX];
	char *const argv[] = { (char *)find_daemon(path), "--private", PRIVATE_FD_TEXT, NULL };
	int r = -posix_spawnp(ret_pid, argv[0], &files, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return r < 0 ? error_set(err, r, "no daemon is running, and starting %s", argv[0]) : 0;
}

static int open_private(struct connection *connection, struct error *err)
{
	/* The daemon would find the same fault, but could only log it. */
	_cleanup_close_ int tracefs = tracefs_open(err);
	if (tracefs < 0)
		return tracefs;

	/* Only our own children can find the endpoint of a private daemon. */
	char endpoint[64];
	snprintf(endpoint, sizeof(endpoint), "@tracedd-spans-%d-%jx", getpid(),
		 (uintmax_t)clock_boot_ns());
	setenv(SPAN_SOCKET_VARIABLE, endpoint, true);

	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(err, -errno, "making a socket for a private daemon");
	connection->fd = pair[0];
	_cleanup_close_ int its_fd = pair[1];
	return spawn_daemon(its_fd, &connection->private_pid, err);
}

int connection_open(struct connection *connection, const struct invocation *call,
		    enum connection_need need, struct error *err)
{
	*connection = (struct connection){ .fd = -1 };
	if (need == NEED_PRIVATE_DAEMON)
		return open_private(connection, err);

	const char *path = call->socket_path ? call->socket_path : CONTROL_SOCKET_PATH;
	int fd = connect_to(path);
	*connection = (struct connection){ .fd = MAX(fd, -1) };
	if (fd >= 0)
		return 0;

	bool absent = fd == -ENOENT || fd == -ECONNREFUSED;
	if (absent && !call->socket_path && need == NEED_ANY_DAEMON)
		return open_private(connection, err);
	if (absent)
		return error_say(err, -ECONNREFUSED, "no daemon is listening at %s%s", path,
				 call->socket_path ? ""
				 : sd_booted() > 0 ? "; run 'systemctl start tracedd'"
						   : "; start tracedd");
	if (fd == -EACCES)
		return error_say(err, fd,
				 "permission denied: only root and the group 'tracedd' may use %s; "
				 "use sudo, or join the group and log in again",
				 path);
	return error_set(err, fd, "connecting to %s", path);
}

void connection_deinit(struct connection *connection)
{
	/* A child that has not reached exec holds a copy, so closing would not be enough. */
	if (connection->fd >= 0)
		shutdown(connection->fd, SHUT_RDWR);
	closep(&connection->fd);

	int status = 0;
	if (connection->private_pid > 0)
		TEMP_FAILURE_RETRY(waitpid(connection->private_pid, &status, 0));
	if (WIFSIGNALED(status))
		log_warning("the private daemon died: %s", strsignal(WTERMSIG(status)));
	connection->private_pid = 0;
}

int connection_send(struct connection *connection, Tracedd__Request *request, const int *fds,
		    size_t n_fds, struct error *err)
{
	request->version = CONTROL_VERSION;
	_cleanup_(frame_deinit) struct frame frame = { 0 };
	int r = frame_pack(&frame, &request->base, fds, n_fds, err);
	if (r < 0)
		return r;
	if (frame.bytes.size > CONTROL_REQUEST_MAX_BYTES)
		return error_say(err, -EMSGSIZE, "the request has %zu bytes; the limit is %zu",
				 frame.bytes.size, (size_t)CONTROL_REQUEST_MAX_BYTES);

	/* A daemon that has hung up may have said why first, which the next receive finds. */
	r = frame_send(&frame, connection->fd, err);
	return r < 0 && r != -ECONNRESET ? r : 0;
}

static int take_failure(const Tracedd__Failure *failure, struct error *err)
{
	/* These two have a meaning of their own for main(). */
	bool usable = failure->code > 0 && failure->code != EPIPE && failure->code != -USAGE_ERROR;
	return error_say(err, usable ? -failure->code : -EIO, "%s", failure->message);
}

int connection_receive(struct connection *connection, Tracedd__Response **ret, int *ret_fd,
		       struct error *err)
{
	_cleanup_(frame_deinit) struct frame frame = { 0 };
	int r = frame_receive(&frame, connection->fd, CONTROL_RESPONSE_MAX_BYTES, err);
	if (r == -ECONNRESET)
		return error_say(err, r, "the daemon closed the connection%s",
				 connection->private_pid ? ""
				 : sd_booted() > 0	 ? "; see 'journalctl -u tracedd'"
							 : "; see its log");
	if (r < 0)
		return error_prefix(err, r, "reading the daemon's answer");

	_cleanup_message_ Tracedd__Response *response =
		frame_unpack(&frame, &tracedd__response__descriptor);
	if (!response)
		return error_say(err, -EBADMSG, "the daemon's answer is not a control message");
	for (size_t i = 0; i < response->n_warnings; i++)
		log_warning("%s", response->warnings[i]);
	if (response->result_case == TRACEDD__RESPONSE__RESULT_FAILURE)
		return take_failure(response->failure, err);
	if (response->version != CONTROL_VERSION)
		return error_say(err, -EPROTO,
				 "the daemon speaks protocol version %u and tracectl version %d; "
				 "restart the daemon after an upgrade",
				 response->version, CONTROL_VERSION);

	if (ret_fd)
		*ret_fd = frame.n_fds > 0 ? take_fd(frame.fds[0]) : -1;
	*ret = take_ptr(response);
	return 0;
}

int connection_expect(struct connection *connection, Tracedd__Response__ResultCase expected,
		      Tracedd__Response **ret, struct error *err)
{
	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = connection_receive(connection, &response, NULL, err);
	if (r < 0)
		return r;
	if (response->result_case != expected)
		return error_say(err, -EPROTO, "the daemon's answer does not fit the request");
	*ret = take_ptr(response);
	return 0;
}

int connection_call(struct connection *connection, Tracedd__Request *request, const int *fds,
		    size_t n_fds, Tracedd__Response__ResultCase expected, Tracedd__Response **ret,
		    struct error *err)
{
	int r = connection_send(connection, request, fds, n_fds, err);
	return r < 0 ? r : connection_expect(connection, expected, ret, err);
}

int connection_send_finish(struct connection *connection, struct error *err)
{
	Tracedd__Empty empty = TRACEDD__EMPTY__INIT;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_FINISH;
	request.finish = &empty;
	return connection_send(connection, &request, NULL, 0, err);
}

int daemon_ask(const struct invocation *call, Tracedd__Request *request, int fd,
	       Tracedd__Response__ResultCase expected, Tracedd__Response **ret, struct error *err)
{
	_cleanup_(connection_deinit) struct connection connection = { .fd = -1 };
	int r = connection_open(&connection, call, NEED_RUNNING_DAEMON, err);
	return r < 0 ? r : connection_call(&connection, request, &fd, fd >= 0, expected, ret, err);
}

void span_socket_export(const struct invocation *call)
{
	char control[PATH_MAX], path[PATH_MAX];
	if (!call->socket_path)
		return;
	if (*call->socket_path == '/' || !realpath(call->socket_path, control))
		text_copy(control, sizeof(control), call->socket_path);

	const char *slash = strrchr(control, '/');
	snprintf(path, sizeof(path), "%.*s" SPAN_SOCKET_NAME,
		 slash ? (int)(slash + 1 - control) : 0, control);
	setenv(SPAN_SOCKET_VARIABLE, path, invocation_option(call, "socket") != NULL);
}
