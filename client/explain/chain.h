/*
 * Follows a stall from its thread to those that it was waiting for. Each link's steps are split
 * into parts, and each part is shown to the detectors, or followed to the task that ended it.
 */
#pragma once

#include "client/explain/findings.h"
#include "client/explain/holders.h"
#include "client/explain/timeline.h"
#include "client/symbols/symbolizer.h"

#define CHAIN_LINKS_MAX 8 /* from the stalled thread to any end */
#define CHAIN_TREE_MAX 128 /* in all */

/* A thread, during the time in which its parent was waiting for it. */
struct link {
	struct link *parent; /* NULL for the stalled thread */
	const struct thread *thread;
	struct time_range range; /* from the first such moment to the last */
	unsigned depth;

	/* The wait that makes this thread the culprit, if it merely computes or sleeps. */
	struct finding tie;
	struct step waited; /* the parent's longest sleep for it */
	size_t n_waits;

	const struct stack_sample *sleep; /* its own longest recorded one */
	struct holders holders; /* if its waits for a CPU were looked into */
	uint32_t hot_stack, holder_stack; /* where it, and the top holder, were sampled most */
};

struct chain {
	const struct report_request *request;
	struct timeline *timeline;
	bool is_shallow; /* look into nothing, and follow nobody */
	struct link *links; /* CHAIN_TREE_MAX of them; the first is the stalled thread */
	size_t n_links;
	struct findings findings;
	struct sentences needs, need_sentences; /* what would record the rest */
	uint64_t stall_ns;
};

/* Fill in the first members, and zero the rest. */
_must_check_ int chain_follow(struct chain *chain, const struct thread *thread,
			      struct time_range range, struct error *err);
void chain_deinit(struct chain *chain);

/* Notes that recording with `options` would serve a purpose. */
void chain_need(struct chain *chain, const char *purpose, const char *options);
