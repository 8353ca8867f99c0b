/*
 * Replaces a saved trace by a copy with the names of its frames. The confined tracectl gives only
 * the chunks of stacks; the rest is copied here, so that process can spoil nothing else. It blocks.
 */
#pragma once

#include "daemon/naming/confined_run.h"
#include "daemon/store/spool.h"

struct named_copy {
	struct spool *spool;
	struct lender *lender;
	const atomic_bool *is_cancelled;
	char id[SPOOL_ID_BYTES];
	bool is_again; /* also if it has had its names written */

	uint64_t cpu_ns;
};

/* 1 if the trace was replaced, and 0 if it needs no names or is gone. */
_must_check_ int named_copy_run(struct named_copy *copy, struct error *err);
