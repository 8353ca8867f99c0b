/*
 * Explains a stall as a chain. The first link is the stalled thread. Where a link was mostly
 * blocked and another task woke it, the next link is that task during the block. The chain ends at
 * a thread that ran, one that waited for a CPU, an interrupt, a disk, or the edge of what was
 * recorded.
 */
#pragma once

#include "client/base/sentences.h"
#include "client/explain/holders.h"
#include "client/explain/stall.h"
#include "client/symbols/symbolizer.h"

#define CHAIN_LINKS_MAX 8
#define RIVALS_MAX 3

enum cause {
	CAUSE_UNKNOWN,
	CAUSE_CPU, /* others held it */
	CAUSE_THROTTLED,
	CAUSE_IDLE_CPU, /* throttled, or the CPU was slow to wake */
	CAUSE_RUNNING,
	CAUSE_DISK,
	CAUSE_TIMER,
	CAUSE_INTERRUPT,
	CAUSE_TASK, /* the chain ends at a task that the trace says no more about */
};

struct link {
	struct activity activity;
	struct holders holders; /* if its waits were looked into */
	struct buffer stack, waker_stack; /* of its longest block: "leaf\ncaller\n..." */
	struct buffer hot_stack, holder_stack; /* where it, and the top holder, were sampled most */
};

struct explanation {
	struct stall stall;
	struct link links[CHAIN_LINKS_MAX];
	size_t n_links;
	struct activity rivals[RIVALS_MAX]; /* those who were named for holding a CPU */
	size_t n_rivals;
	struct sentences sentences;
	struct sentences needs; /* the options that would record what is missing */

	enum cause cause;
	const struct thread *culprit; /* may be NULL */
	uint64_t culprit_ns; /* when to ask for its name */
	char device[24]; /* with CAUSE_DISK */
};

/* Zero-initialise `why`. With nothing to explain, it has no links and a sentence that says so. */
_must_check_ int explanation_make(struct explanation *why, const struct report_request *request,
				  struct symbolizer *symbolizer, struct error *err);
void explanation_deinit(struct explanation *why);

void explanation_put_text(const struct explanation *why, const struct trace_file *file,
			  struct buffer *out);
/* Writes the members of an object that is open. */
void explanation_put_json(const struct explanation *why, struct json *json);
