/* Chooses what `why` explains: a span, what fired a rule, or the worst stall within SCOPE. */
#pragma once

#include "client/model/request.h"
#include "client/model/threads.h"

struct stall {
	const struct thread *thread; /* NULL if there is nothing to explain */
	struct time_range range;
	bool is_span;
	bool is_open; /* it began before the trace, or outlasted it */
	char chosen_as[512]; /* a sentence */
};

/* Follows --span and --at, if the request's command has them. */
_must_check_ int stall_choose(const struct report_request *request, struct stall *ret,
			      struct error *err);
