/*
 * Finds the stalls: stretches in which a thread had work, and got far less done than it
 * usually does. That may be one wait, a comb of short ones, or a turn of its loop that took too
 * long.
 */
#pragma once

#include "client/explain/timeline.h"

/* The shortest stall, unless the user says otherwise. */
#define STALL_MIN_NS (250 * NS_PER_MS)

struct stall_candidate {
	const struct thread *thread; /* NULL for none */
	struct time_range range;
	uint64_t score; /* its length, lessened by the doubt that it is a stall */
	bool is_open; /* it began before the trace or a gap, or outlasted it */
	bool is_doubtful; /* it may have been idleness */
};

/*
 * Calls `visit` for each that touches the scope, in no order; they may overlap. Gives the number of
 * threads that it looked at.
 */
size_t stall_search(struct timeline *timeline, const struct scope *scope,
		    void (*visit)(const struct stall_candidate *candidate, void *userdata),
		    void *userdata);
