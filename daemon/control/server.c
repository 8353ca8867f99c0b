#include "daemon/control/server.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/text.h"
#include "daemon/control/audit.h"
#include "daemon/core/closer.h"
#include "daemon/core/fd_store.h"

#define GROUP_NAME "tracedd"
#define STORED_NAME "control"
#define PEER_GROUPS_MAX 1024
#define GROUP_PATIENCE_NS (500 * NS_PER_MS)

struct group_lookup {
	struct job job;
	struct control *control;
	bool is_found;
	gid_t group;
};

static void look_up_group(struct job *job)
{
	struct group_lookup *lookup = container_of(job, struct group_lookup, job);
	struct group group, *found = NULL;
	_cleanup_free_ char *scratch = malloc(MIB);
	if (scratch && getgrnam_r(GROUP_NAME, &group, scratch, MIB, &found) == 0 && found)
		lookup->group = found->gr_gid;
	lookup->is_found = found != NULL;
}

static int share_socket(const struct control *control)
{
	const char *path = control->daemon->socket_path;
	bool shared = control->has_group && chown(path, (uid_t)-1, control->group) == 0;
	return chmod(path, shared ? 0660 : 0600);
}

static void on_group(struct job *job, int code)
{
	const struct group_lookup *lookup = container_of(job, struct group_lookup, job);
	struct control *control = lookup->control;
	control->has_group = lookup->is_found;
	control->group = lookup->group;
	if (take_ptr(control->group_lookup))
		share_socket(control);
}

static void find_group(struct control *control)
{
	struct group_lookup *lookup = malloc(sizeof(*lookup));
	if (!lookup)
		return;
	*lookup = (struct group_lookup){ { look_up_group, on_group, job_free, .key = LOOKUP_USERS },
					 control };
	int r = job_run(control->daemon->lookups, &lookup->job, GROUP_PATIENCE_NS);
	if (r == 0) {
		on_group(&lookup->job, 0);
		free(lookup);
	} else if (r == -EINPROGRESS) {
		control->group_lookup = &lookup->job;
		log_warning(
			"only root is served until the user database names the group " GROUP_NAME);
	}
}

/* The socket's mode says the same, but an administrator's chmod should not open the daemon. */
static bool may_connect(const struct control *control, int fd, const struct ucred *peer)
{
	if (peer->uid == 0 || peer->uid == geteuid())
		return true;
	if (!control->has_group)
		return false;

	gid_t groups[PEER_GROUPS_MAX + 1] = { peer->gid };
	socklen_t size = PEER_GROUPS_MAX * sizeof(gid_t);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups + 1, &size) < 0)
		size = 0;
	for (size_t i = 0; i <= size / sizeof(gid_t); i++)
		if (groups[i] == control->group)
			return true;
	return false;
}

/* Members together leave a quarter of the connections to root. */
static int admit(const struct control *control, int fd, const struct ucred *peer, struct error *err)
{
	if (!may_connect(control, fd, peer))
		return error_say(err, -EACCES,
				 "only root and the group " GROUP_NAME
				 " may use tracedd; use sudo, or join the group");

	uint64_t n_all = 0, n_own = 0;
	for (const struct connection *other = control->connections; other; other = other->next) {
		n_all++;
		n_own += other->user == peer->uid;
	}

	const struct config *config = control->daemon->config;
	uint64_t limit = config->max_connections - (peer->uid ? config->max_connections / 4 : 0);
	if (n_all >= limit)
		return error_say(err, -EDQUOT,
				 "tracedd has %" PRIu64 " connections, and the limit is %" PRIu64
				 "; try again, or raise MaxConnections= in tracedd.conf",
				 n_all, limit);
	if (peer->uid != 0 && n_own >= config->max_user_connections)
		return error_say(err, -EDQUOT,
				 "you have %" PRIu64 " connections, and the limit is %" PRIu64
				 "; close some, or have MaxUserConnections= raised in tracedd.conf",
				 n_own, config->max_user_connections);
	return closer_check_room(control->daemon->closer, peer->uid, err);
}

void control_refuse_one(int fd, const struct error *err)
{
	Tracedd__Failure failure = TRACEDD__FAILURE__INIT;
	failure.code = -err->code;
	failure.message = (char *)err->text;
	Tracedd__Response *response = RESPONSE(FAILURE, failure, &failure);
	response->version = CONTROL_VERSION;

	_cleanup_(frame_deinit) struct frame frame = { 0 };
	if (frame_pack(&frame, &response->base, NULL, 0, NULL) == 0 &&
	    frame_send(&frame, fd, NULL) < 0)
		return;
}

static int take_connection(struct control *control, int taken_fd, struct error *err)
{
	_cleanup_close_ int fd = taken_fd;
	struct ucred peer;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return error_set(err, -errno, "asking who the client is");

	int r = admit(control, fd, &peer, err);
	if (r < 0) {
		control_refuse_one(fd, err);
		closer_take_connection(control->daemon->closer, peer.uid, &fd);
		return error_prefix(err, r, "refused uid %u", peer.uid);
	}
	return connection_new(control, take_fd(fd), &peer) ? 0 : error_no_memory(err);
}

static int on_listener(sd_event_source *source, int listen_fd, uint32_t events, void *userdata)
{
	struct control *control = userdata;
	struct error err;
	int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (fd >= 0 && take_connection(control, fd, &err) < 0)
		log_limited(&control->refusals, "%s", err.text);
	return 0;
}

static int bind_socket(struct control *control, struct error *err)
{
	const char *path = control->daemon->socket_path;
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(address.sun_path))
		return error_say(err, -ENAMETOOLONG, "the socket's path is longer than %zu bytes",
				 sizeof(address.sun_path) - 1);
	text_copy(address.sun_path, sizeof(address.sun_path), path);
	struct sockaddr_un folder = address;
	mkdir(dirname(folder.sun_path), 0755);

	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return error_set(err, -errno, "making a socket");
	if (connect(fd, &address, sizeof(address)) == 0 || errno == EAGAIN)
		return error_say(err, -EADDRINUSE,
				 "another tracedd listens on %s; stop it, or use --socket", path);

	struct stat stale;
	if (lstat(path, &stale) == 0 && S_ISSOCK(stale.st_mode))
		unlink(path);
	if (bind(fd, &address, sizeof(address)) < 0)
		return error_set(err, -errno, "binding %s", path);
	control->listen_fd = take_fd(fd);

	if (share_socket(control) < 0 || listen(control->listen_fd, SOMAXCONN) < 0)
		return error_set(err, -errno, "listening on %s", path);
	fd_store_keep(STORED_NAME, control->listen_fd);
	return 0;
}

static int control_new(struct daemon *daemon, struct error *err)
{
	daemon->control = malloc(sizeof(*daemon->control));
	if (!daemon->control)
		return error_no_memory(err);
	*daemon->control = (struct control){ .daemon = daemon, .listen_fd = -1 };
	return 0;
}

int control_listen(struct daemon *daemon, struct error *err)
{
	int r = control_new(daemon, err);
	if (r < 0)
		return r;

	/* systemd keeps it through a restart, so that clients wait rather than fail. */
	struct control *control = daemon->control;
	find_group(control);
	control->listen_fd = fd_store_take(daemon->store, STORED_NAME);
	if (control->listen_fd >= 0 && access(daemon->socket_path, F_OK) < 0) {
		closep(&control->listen_fd);
		fd_store_forget(STORED_NAME);
	}
	r = control->listen_fd < 0 ? bind_socket(control, err) : 0;
	if (r < 0)
		return r;

	r = sd_event_add_io(daemon->loop, &control->listener, control->listen_fd, EPOLLIN,
			    on_listener, control);
	return r < 0 ? error_set(err, r, "watching %s", daemon->socket_path) : 0;
}

int control_serve_one(struct daemon *daemon, int fd, struct error *err)
{
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
		return error_set(err, -errno, "using descriptor %d", fd);
	int r = control_new(daemon, err);
	return r < 0 ? r : take_connection(daemon->control, fd, err);
}

void control_stop_accepting(struct control *control)
{
	control->is_closing = true;
	control->listener = sd_event_source_disable_unref(control->listener);
}

void control_free(struct control *control, enum teardown how)
{
	if (!control)
		return;
	control_stop_accepting(control);
	while (control->connections)
		connection_free(control->connections);
	audit_finish(control);
	job_cancel(control->group_lookup);

	if (control->listen_fd >= 0 && how == TEARDOWN_STOP) {
		unlink(control->daemon->socket_path);
		fd_store_forget(STORED_NAME);
	}
	/* Connections that were never accepted may carry descriptors, too. */
	closer_take(control->daemon->closer, 0, &control->listen_fd, 1);
	free(control);
}
