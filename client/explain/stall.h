/* Chooses what `why` explains: a span, what fired a rule, or the worst stall within SCOPE. */
#pragma once

#include "client/explain/stall_search.h"

struct stall {
	const struct thread *thread; /* NULL if there is nothing to explain */
	struct time_range range;
	bool is_span;
	bool is_open; /* it began before the trace, or outlasted it */
	bool is_doubtful; /* it may have been idleness */
	char chosen_as[512]; /* a sentence */

	/* Where it was looked for, and in how many threads. */
	struct time_range searched;
	size_t n_searched;
};

struct stall stall_of(const struct stall_candidate *candidate);

/* Follows --span, --at and --min, if the request's command has them. Loads `timeline`. */
_must_check_ int stall_choose(const struct report_request *request, struct timeline *timeline,
			      struct stall *ret, struct error *err);
