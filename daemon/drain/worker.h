/* One drain thread. The control thread posts an order, and waits until it has been carried out. */
#pragma once

#include "daemon/drain/poller.h"

enum order_step {
	ORDER_ADD = 1 << 0,
	ORDER_FLUSH = 1 << 1,
	ORDER_REMOVE = 1 << 2,
	ORDER_QUIT = 1 << 3,
};

struct order {
	unsigned steps; /* done in the order above */
	struct drain_source *sources; /* to add */
	const void *group; /* to flush or remove */
};

struct worker;

/* Fails if the poller cannot be opened. */
_must_check_ int worker_new(const struct poller_ops *poller, struct worker **ret);
void worker_free(struct worker *worker);

int32_t worker_thread_id(const struct worker *worker);

void worker_post(struct worker *worker, struct order order);
void worker_await(struct worker *worker);
