/* The stalls of a trace for the page: the rows of `stalls`, and what `why` says of the worst. */
#pragma once

#include "client/explain/explanation.h"
#include "client/html/lanes.h"

#define ANSWERS_ROWS_MAX 2000
/* Each further answer reads the trace around its stall again, so a large trace gets fewer. */
#define ANSWERS_MAX 20
#define ANSWERS_EVENTS_MAX 32000000

/* Zero-initialise to start. */
struct cast {
	struct cast_member *members;
	size_t n_members, capacity;
};

void cast_deinit(struct cast *cast);

/*
 * Writes "answers", of which the first is `chief`, and "stalls" into the request's open object.
 * Adds to `cast` each thread that an answer names.
 */
_must_check_ int answers_put_json(const struct report_request *request,
				  const struct explanation *chief, struct cast *cast,
				  struct error *err);

/* A stall with some of what went before and after it. */
struct time_range answer_surroundings(const struct explanation *why);
