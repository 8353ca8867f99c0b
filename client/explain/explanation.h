/* The answer of `why`: a stall, its ranked findings, and the chain that leads to the first. */
#pragma once

#include "client/explain/chain.h"
#include "client/explain/stall.h"

#define RIVALS_MAX 3
#define KILLS_TOLD_MAX 3

/* A link of the chain, as it is shown. Stacks are "leaf\ncaller\n...". */
struct shown_link {
	const struct link *link;
	struct activity activity;
	struct buffer stack, waker_stack, hot_stack, holder_stack;
};

struct explanation {
	struct stall stall;
	struct timeline timeline;
	struct chain chain;

	const struct finding *verdict; /* the first finding; NULL if nothing stalled */
	enum confidence confidence;
	struct buffer summary, advice;

	struct shown_link links[CHAIN_LINKS_MAX];
	size_t n_links;
	struct activity rivals[RIVALS_MAX]; /* those who held a CPU */
	size_t n_rivals;
	size_t n_kills; /* for lack of memory, near the stall */
	struct sentences headline; /* the verdict, or why there is none; and the nearest kills */
	struct sentences story; /* from link to link */
};

/* Zero-initialise `why`. */
_must_check_ int explanation_make(struct explanation *why, const struct report_request *request,
				  struct error *err);
/* The part of that which gives the verdict, for a `stall` and a `chain` that are filled in. */
_must_check_ int explanation_conclude(struct explanation *why, struct error *err);
void explanation_deinit(struct explanation *why);

void explanation_put_text(const struct explanation *why, const struct trace_file *file,
			  struct buffer *out);
/* Writes the members of an object that is open. */
void explanation_put_json(const struct explanation *why, struct json *json);
