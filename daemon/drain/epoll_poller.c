#include <sys/epoll.h>

#include "daemon/drain/poller.h"

#define EVENTS_AT_ONCE 32

struct epoll {
	struct poller poller;
	int fd;
};

static int fd_of(struct poller *poller)
{
	return container_of(poller, struct epoll, poller)->fd;
}

static int epoll_open(struct poller **ret)
{
	_cleanup_close_ int fd = epoll_create1(EPOLL_CLOEXEC);
	if (fd < 0)
		return -errno;
	struct epoll *epoll = malloc(sizeof(*epoll));
	if (!epoll)
		return -ENOMEM;

	*epoll = (struct epoll){ .poller.ops = &epoll_poller, .fd = take_fd(fd) };
	*ret = &epoll->poller;
	return 0;
}

static void epoll_close(struct poller *poller)
{
	close(fd_of(poller));
	free(container_of(poller, struct epoll, poller));
}

static int epoll_arm(struct poller *poller, struct drain_source *source)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.ptr = source };
	if (epoll_ctl(fd_of(poller), EPOLL_CTL_MOD, source->fd, &event) == 0)
		return 0;
	return epoll_ctl(fd_of(poller), EPOLL_CTL_ADD, source->fd, &event) < 0 ? -errno : 0;
}

static void epoll_forget(struct poller *poller, struct drain_source *source)
{
	epoll_ctl(fd_of(poller), EPOLL_CTL_DEL, source->fd, NULL);
	source->armed = false;
}

static void epoll_await(struct poller *poller, int timeout_ms)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int n = epoll_wait(fd_of(poller), events, EVENTS_AT_ONCE, timeout_ms);
	for (int i = 0; i < n; i++)
		poller_fired(events[i].data.ptr, events[i].events & (EPOLLHUP | EPOLLERR));
}

static void epoll_read(struct poller *poller, struct pipe_read *reads, size_t n_reads)
{
	for (struct pipe_read *read = reads; read < reads + n_reads; read++) {
		read->result = readv(read->source->fd, read->pages, (int)read->n_pages);
		if (read->result < 0)
			read->result = errno == EAGAIN || errno == EINTR ? 0 : -errno;
	}
}

const struct poller_ops epoll_poller = {
	.name = "epoll",
	.open = epoll_open,
	.close = epoll_close,
	.arm = epoll_arm,
	.forget = epoll_forget,
	.wait = epoll_await,
	.read = epoll_read,
};
