/* What the other events say about one wait or block: what its thread was in, and what ended it. */
#pragma once

#include "client/model/query.h"

struct wait_context {
	uint32_t kinds_seen;
	bool in_reclaim;
	bool throttled; /* the scheduler said so as the thread left its CPU, or since */

	/* What the waker's CPU was in the middle of, at the wake-up. */
	char irq[PAIR_NAME_BYTES], timer[PAIR_NAME_BYTES]; /* "" if none */
	int softirq; /* -1 if none */
	bool has_completion;
	struct fact completion;
	struct pair request; /* the completed one; its thread is NULL if its issue was not seen */
};

_must_check_ int wait_context_gather(struct model *model, const struct interval *interval,
				     struct wait_context *ret, struct error *err);
