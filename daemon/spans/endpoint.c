#include "daemon/spans/endpoint.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/spans/span_message.h"
#include "daemon/core/fd_store.h"

#define STORED_NAME "spans"

/*
 * All senders share one queue, but each may fill only its own send buffer's worth, about 280
 * datagrams. So a queue far deeper than that keeps room for others beside a flood.
 */
#define QUEUE_SETTING "/proc/sys/net/unix/max_dgram_qlen"
#define QUEUE_DATAGRAMS "16384"

/* Linux 6.16 can refuse descriptors at the sender. */
#if !defined(SO_PASSRIGHTS) && (defined(__x86_64__) || defined(__aarch64__))
#define SO_PASSRIGHTS 83
#endif

/* With no room to spare, so that the kernel discards whatever descriptors are attached. */
union ancillary {
	struct cmsghdr aligned;
	char bytes[CMSG_SPACE(sizeof(struct timespec)) + CMSG_SPACE(sizeof(struct ucred))];
};

/* As under the unit's PrivateNetwork=, where the namespace's settings are nobody else's. */
static bool network_is_private(void)
{
	struct stat ours, systemds;
	return fd_store_exists() && stat("/proc/self/ns/net", &ours) == 0 &&
	       stat("/proc/1/ns/net", &systemds) == 0 && ours.st_ino != systemds.st_ino;
}

/* A socket takes the depth of its queue from the setting when it is made, and only then. */
static int make_socket(bool is_deep)
{
	_cleanup_buffer_ struct buffer before = { 0 };
	bool raised = is_deep && file_read(AT_FDCWD, QUEUE_SETTING, KIB, &before, NULL) >= 0 &&
		      file_write(AT_FDCWD, QUEUE_SETTING, QUEUE_DATAGRAMS, NULL) >= 0;

	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int r = fd < 0 ? -errno : 0;
	if (raised && r == 0)
		r = file_write(AT_FDCWD, QUEUE_SETTING, buffer_text(&before), NULL);
	return r < 0 ? r : take_fd(fd);
}

static int bind_socket(const struct endpoint *endpoint, struct error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	text_copy(address.sun_path, sizeof(address.sun_path), endpoint->path);
	socklen_t size = offsetof(struct sockaddr_un, sun_path) + strlen(endpoint->path);
	bool is_abstract = *endpoint->path == '@';
	if (is_abstract)
		*address.sun_path = '\0';

	/* What a killed daemon left refuses a connection; a living one's socket stays. */
	_cleanup_close_ int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct stat status;
	if (!is_abstract && connect(probe, (struct sockaddr *)&address, size) < 0 &&
	    errno == ECONNREFUSED && lstat(endpoint->path, &status) == 0 &&
	    S_ISSOCK(status.st_mode))
		unlink(endpoint->path);

	if (bind(endpoint->fd, (struct sockaddr *)&address, size) < 0 ||
	    (!is_abstract && chmod(endpoint->path, 0666) < 0))
		return error_set(err, -errno, "creating %s", endpoint->path);
	return 0;
}

static int create(struct endpoint *endpoint, struct error *err)
{
	int fd = make_socket(endpoint->is_deep);
	if (fd < 0)
		return error_set(err, fd, "making the socket for spans");
	endpoint->fd = fd;

	int on = 1;
	int r = setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
				setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof(on)) < 0
			? error_set(err, -errno, "asking for the credentials of senders")
			: 0;
#ifdef SO_PASSRIGHTS
	setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){ 0 }, sizeof(int));
#endif
	if (r >= 0)
		r = bind_socket(endpoint, err);
	if (r < 0)
		closep(&endpoint->fd);
	return r;
}

static int choose_path(struct endpoint *endpoint, const struct daemon *daemon, struct error *err)
{
	int length;
	if (daemon->is_private) {
		const char *given = getenv(SPAN_SOCKET_VARIABLE);
		length = given && *given == '@'
				 ? snprintf(endpoint->path, sizeof(endpoint->path), "%s", given)
				 : snprintf(endpoint->path, sizeof(endpoint->path),
					    "@tracedd-spans-%d", getpid());
	} else {
		const char *control = daemon->socket_path, *slash = strrchr(control, '/');
		length = snprintf(endpoint->path, sizeof(endpoint->path), "%.*s" SPAN_SOCKET_NAME,
				  slash ? (int)(slash + 1 - control) : 0, control);
	}
	if ((size_t)length >= sizeof(endpoint->path))
		return error_say(err, -ENAMETOOLONG,
				 "the path of " SPAN_SOCKET_NAME " is too long");
	return 0;
}

int endpoint_open(struct endpoint *endpoint, struct daemon *daemon, struct error *err)
{
	*endpoint = (struct endpoint){
		.fd = -1,
		.is_deep = network_is_private() && access(QUEUE_SETTING, W_OK) == 0,
		.room = malloc(ENDPOINT_BATCH * SPAN_DATAGRAM_MAX_BYTES),
	};
	int r = endpoint->room ? choose_path(endpoint, daemon, err) : error_no_memory(err);
	if (r < 0)
		return r;

	_cleanup_close_ int stored = fd_store_take(daemon->store, STORED_NAME);
	if (stored >= 0 && access(endpoint->path, F_OK) == 0) {
		endpoint->fd = take_fd(stored);
		return 0;
	}
	if (stored >= 0)
		fd_store_forget(STORED_NAME);

	r = create(endpoint, err);
	if (r >= 0)
		fd_store_keep(STORED_NAME, endpoint->fd);
	return r;
}

void endpoint_close(struct endpoint *endpoint, enum teardown how)
{
	if (endpoint->fd >= 0 && how == TEARDOWN_STOP) {
		fd_store_forget(STORED_NAME);
		if (*endpoint->path != '@')
			unlink(endpoint->path);
	}
	closep(&endpoint->fd);
	free(take_ptr(endpoint->room));
}

/* The kernel stamps a datagram with the wall-clock time as it is sent. */
static struct span_sender read_sender(struct msghdr *header, uint64_t boot_ns, uint64_t realtime_ns)
{
	struct span_sender sender = { .sent_ns = boot_ns,
				      .booted_realtime_ns = realtime_ns - boot_ns };
	for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c; c = CMSG_NXTHDR(header, c)) {
		if (c->cmsg_type == SCM_CREDENTIALS) {
			struct ucred credentials;
			memcpy(&credentials, CMSG_DATA(c), sizeof(credentials));
			sender.pid = credentials.pid;
			sender.uid = credentials.uid;
		} else if (c->cmsg_type == SCM_TIMESTAMPNS) {
			struct timespec sent;
			memcpy(&sent, CMSG_DATA(c), sizeof(sent));
			uint64_t sent_ns =
				(uint64_t)sent.tv_sec * NS_PER_S + (uint64_t)sent.tv_nsec;
			sender.sent_ns = clock_minus(boot_ns, clock_minus(realtime_ns, sent_ns));
		}
	}
	return sender;
}

/* Being preempted between the two readings would shift a whole batch by as long. */
static void read_clocks(uint64_t *boot_ns, uint64_t *realtime_ns)
{
	for (int tries = 0; tries < 8; tries++) {
		*boot_ns = clock_boot_ns();
		*realtime_ns = clock_read_ns(CLOCK_REALTIME);
		if (clock_boot_ns() - *boot_ns < 5 * NS_PER_US)
			break;
	}
}

size_t endpoint_receive(struct endpoint *endpoint, struct datagram ret[static ENDPOINT_BATCH])
{
	struct mmsghdr messages[ENDPOINT_BATCH];
	struct iovec data[ENDPOINT_BATCH];
	union ancillary controls[ENDPOINT_BATCH];
	for (size_t i = 0; i < ENDPOINT_BATCH; i++) {
		data[i] = (struct iovec){ endpoint->room + i * SPAN_DATAGRAM_MAX_BYTES,
					  SPAN_DATAGRAM_MAX_BYTES };
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &data[i],
						       .msg_iovlen = 1,
						       .msg_control = &controls[i],
						       .msg_controllen = sizeof(controls[i]) };
	}

	int n = recvmmsg(endpoint->fd, messages, ENDPOINT_BATCH, MSG_DONTWAIT, NULL);
	uint64_t boot_ns, realtime_ns;
	read_clocks(&boot_ns, &realtime_ns);
	for (int i = 0; i < n; i++)
		ret[i] = (struct datagram){
			.sender = read_sender(&messages[i].msg_hdr, boot_ns, realtime_ns),
			.bytes = data[i].iov_base,
			.size = messages[i].msg_len,
			.is_whole = !(messages[i].msg_hdr.msg_flags & MSG_TRUNC),
		};
	return (size_t)MAX(n, 0);
}
