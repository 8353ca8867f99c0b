/*
 * Each thread's states in time order, for the page's timeline, at a size that is bounded whatever
 * the trace's. The longest steps are kept as they are, with more room for those that bear on a
 * stall. What lies between two kept steps is added up by state, so no time goes missing.
 */
#pragma once

#include "client/model/query.h"

#define LANES_MAX 30000
/* What bears on the answer has room of its own. Each limit is for each kind of interval. */
#define LANES_STEPS_OF_CAST_MAX 15000
#define LANES_STEPS_NEAR_MAX 15000
#define LANES_STEPS_IN_SCOPE_MAX 10000
#define LANES_STEPS_OTHER_MAX 40000
/* Long stretches between kept steps are cut into about this many further sums. */
#define LANES_SUMS_MAX 60000
#define LANES_CPU_BINS 1000

struct lane_step {
	struct interval interval; /* of a sum, only its times */
	bool is_sum;
	uint64_t spent_ns[N_SPENT]; /* of a sum */
};

struct lane {
	const struct thread *thread;
	struct time_range seen; /* from its first interval to its last */
	uint64_t busy_ns;
	bool is_cast, is_in_scope;
	struct lane_step *steps;
	size_t n_steps, capacity;
};

/* A thread that has a part in a stall, and when. */
struct cast_member {
	const struct thread *thread;
	struct time_range range;
};

struct lanes {
	/* The question. Zero the rest. */
	const struct report_request *request;
	struct time_range range, near; /* all that is shown; and what surrounds the chief stall */
	const struct cast_member *cast;
	size_t n_cast;
	const struct interval *wanted; /* to be kept, however short */
	size_t n_wanted;

	/* The answer: the cast, those in scope, and the others; of each, the busiest first. */
	struct lane *items;
	size_t n_items, n_left_out;
	uint64_t n_intervals, n_kept;
	uint64_t bin_ns;
	uint64_t (*summed_run_ns)[LANES_CPU_BINS]; /* by CPU; NULL if every run was kept */
};

_must_check_ int lanes_load(struct lanes *lanes, struct error *err);
void lanes_deinit(struct lanes *lanes);
