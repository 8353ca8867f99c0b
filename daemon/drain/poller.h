/* How a drain thread waits and reads: through io_uring, or through epoll and readv(). */
#pragma once

#include <sys/uio.h>

#include "daemon/drain/drain.h"

#define POLLER_READS_MAX 8

/* One iovec for each sub-buffer, since the kernel hands over one at a time. */
struct pipe_read {
	struct drain_source *source;
	struct iovec *pages;
	unsigned n_pages;
	bool is_expected; /* the watermark says that the pages are there */
	ssize_t result; /* bytes, 0 if the pipe was empty, or a negative errno */
};

struct poller {
	const struct poller_ops *ops;
};

struct poller_ops {
	const char *name;
	/* Called on the thread that will use the poller. */
	int (*open)(struct poller **ret);
	void (*close)(struct poller *poller);
	/* Watches a source until it is readable once; poller_fired() then marks it. */
	int (*arm)(struct poller *poller, struct drain_source *source);
	/* On return the poller holds no reference to the source or its descriptor. */
	void (*forget)(struct poller *poller, struct drain_source *source);
	/* A negative timeout is none. */
	void (*wait)(struct poller *poller, int timeout_ms);
	/* Waits for no data, except for a moment where some that is expected is not there. */
	void (*read)(struct poller *poller, struct pipe_read *reads, size_t n_reads);
};

extern const struct poller_ops uring_poller, epoll_poller;

static inline void poller_fired(struct drain_source *source, bool hung_up)
{
	source->armed = false;
	source->ready = true;
	source->hung_up |= hung_up;
}
