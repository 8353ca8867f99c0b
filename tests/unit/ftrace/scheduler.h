/* A made-up CPU whose tasks switch, wake each other and change, seen through a faulty window. */
#pragma once

#include "tests/unit/ftrace/rig.h"

struct scheduler_options {
	uint64_t seed;
	unsigned n_steps;
	bool filtered; /* only the switches and wakings of a few tasks are recorded */
	bool changing; /* tasks take new names and priorities while they run */
	bool lossy; /* the buffer overruns, and there are flushes */
	bool coarse; /* the clock often stands still */
	bool old; /* sched_waking has `success`, and prev_state has 4 bytes */
};

/* The bits of a variant are the options above, from `filtered` on. */
#define SCHEDULER_VARIANTS 32
struct scheduler_options scheduler_variant(unsigned bits);

struct scheduler_counts {
	unsigned n_switches, n_wakings;
};

/* Adds the formats and the records to the rig, and a line for each event to `expected`. */
struct scheduler_counts scheduler_run(struct rig *rig, struct scheduler_options options,
				      struct buffer *expected);
