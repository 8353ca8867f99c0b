/*
 * Finds the stalls of one thread: stretches in which it had work, and got far less done than it
 * usually does. That may be one wait, a comb of short ones, or a turn of its loop that took too
 * long.
 */
#pragma once

#include "client/explain/timeline.h"

struct stall_candidate {
	const struct thread *thread; /* NULL for none */
	struct time_range range;
	uint64_t score; /* its length, lessened by the doubt that it is a stall */
	bool is_open; /* it began before the trace or a gap, or outlasted it */
	bool is_doubtful; /* it may have been idleness */
};

/* Calls `visit` for each, in no order. They may overlap. */
void stall_search(struct timeline *timeline, const struct thread *thread,
		  void (*visit)(const struct stall_candidate *candidate, void *userdata),
		  void *userdata);
