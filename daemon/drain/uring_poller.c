#include <liburing.h>
#include <poll.h>

#include "daemon/drain/poller.h"

#define QUEUE_ENTRIES 64
#define COMPLETION_ENTRIES 1024

/* A completion's user data is a source, a pipe_read with this bit set, or 0 to be ignored. */
#define IS_READ UINT64_C(1)

struct uring {
	struct poller poller;
	struct io_uring ring;
	size_t n_reading;
};

static struct uring *uring_of(struct poller *poller)
{
	return container_of(poller, struct uring, poller);
}

static int uring_open(struct poller **ret)
{
	_cleanup_free_ struct uring *uring = calloc(1, sizeof(*uring));
	if (!uring)
		return -ENOMEM;

	/*
	 * These flags leave completions until we ask, rather than interrupt the transcoder. A
	 * kernel without them, older than 6.1, gets epoll: up to 5.15, io_uring waits for the
	 * watermark before it reads a pipe at all, so a flush would find nothing.
	 */
	struct io_uring_params params = {
		.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
			 IORING_SETUP_CQSIZE,
		.cq_entries = COMPLETION_ENTRIES,
	};
	int r = io_uring_queue_init_params(QUEUE_ENTRIES, &uring->ring, &params);
	if (r < 0)
		return r;

	uring->poller.ops = &uring_poller;
	*ret = &take_ptr(uring)->poller;
	return 0;
}

static void uring_close(struct poller *poller)
{
	io_uring_queue_exit(&uring_of(poller)->ring);
	free(uring_of(poller));
}

static void reap(struct uring *uring)
{
	struct io_uring_cqe *cqe;
	while (io_uring_peek_cqe(&uring->ring, &cqe) == 0) {
		char *data = io_uring_cqe_get_data(cqe);
		if (cqe->user_data == LIBURING_UDATA_TIMEOUT)
			data = NULL;

		if (data && (cqe->user_data & IS_READ)) {
			bool empty =
				cqe->res == -ECANCELED || cqe->res == -EAGAIN || cqe->res == -EINTR;
			((struct pipe_read *)(data - IS_READ))->result = empty ? 0 : cqe->res;
			uring->n_reading--;
		} else if (data) {
			poller_fired((struct drain_source *)data,
				     cqe->res > 0 && (cqe->res & (POLLHUP | POLLERR | POLLNVAL)));
		}
		io_uring_cqe_seen(&uring->ring, cqe);
	}
}

/* Submits what is queued, and takes in what has completed, waiting for `n` completions. */
static void turn(struct uring *uring, unsigned n)
{
	int r = io_uring_submit_and_wait(&uring->ring, n);
	if (r < 0 && r != -EINTR)
		poll(NULL, 0, 1); /* the kernel is short of memory: do not spin */
	reap(uring);
}

static void make_room(struct uring *uring, unsigned n)
{
	while (io_uring_sq_space_left(&uring->ring) < n)
		turn(uring, 0);
}

static int uring_arm(struct poller *poller, struct drain_source *source)
{
	struct uring *uring = uring_of(poller);
	make_room(uring, 1);
	struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);
	io_uring_prep_poll_add(sqe, source->fd, POLLIN);
	io_uring_sqe_set_data(sqe, source);
	return 0;
}

static void uring_forget(struct poller *poller, struct drain_source *source)
{
	struct uring *uring = uring_of(poller);
	while (source->armed) {
		make_room(uring, 1);
		struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);
		io_uring_prep_poll_remove(sqe, (uintptr_t)source);
		io_uring_sqe_set_data(sqe, NULL);
		turn(uring, 1);
	}
}

static void uring_wait(struct poller *poller, int timeout_ms)
{
	struct uring *uring = uring_of(poller);
	if (timeout_ms < 0) {
		turn(uring, 1);
		return;
	}

	struct __kernel_timespec timeout = {
		.tv_sec = timeout_ms / 1000,
		.tv_nsec = timeout_ms % 1000 * (long long)NS_PER_MS,
	};
	struct io_uring_cqe *cqe;
	io_uring_submit_and_wait_timeout(&uring->ring, &cqe, 1, &timeout, NULL);
	reap(uring);
}

/*
 * A READV that finds less than it asks for takes that data and then waits for the watermark, and
 * trace_pipe_raw refuses RWF_NOWAIT. A linked timeout of zero completes it at once. But
 * that costs a timer interrupt, so a read that should not need its timeout gets a later one.
 */
static void uring_read(struct poller *poller, struct pipe_read *reads, size_t n_reads)
{
	struct uring *uring = uring_of(poller);
	struct __kernel_timespec at_once = { 0 }, soon = { .tv_nsec = 5 * NS_PER_MS };

	make_room(uring, 2 * (unsigned)n_reads);
	for (size_t i = 0; i < n_reads; i++) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);
		io_uring_prep_readv(sqe, reads[i].source->fd, reads[i].pages, reads[i].n_pages, 0);
		io_uring_sqe_set_data(sqe, (char *)&reads[i] + IS_READ);
		sqe->flags |= IOSQE_IO_LINK;

		sqe = io_uring_get_sqe(&uring->ring);
		io_uring_prep_link_timeout(sqe, reads[i].is_expected ? &soon : &at_once, 0);
		io_uring_sqe_set_data(sqe, NULL);
	}

	uring->n_reading = n_reads;
	for (unsigned n = 2 * (unsigned)n_reads; uring->n_reading > 0; n = 1)
		turn(uring, n);
}

const struct poller_ops uring_poller = {
	.name = "io_uring",
	.open = uring_open,
	.close = uring_close,
	.arm = uring_arm,
	.forget = uring_forget,
	.wait = uring_wait,
	.read = uring_read,
};
