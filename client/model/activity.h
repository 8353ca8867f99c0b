/* How one thread spent a stretch of time. */
#pragma once

#include "client/base/top_n.h"
#include "client/model/schedule.h"

#define ACTIVITY_COLUMNS 60
#define ACTIVITY_WAITS_MAX 20000
#define ACTIVITIES_MAX 64

enum spent {
	SPENT_RUNNING,
	SPENT_RUNNABLE,
	SPENT_BLOCKED,
	N_SPENT,
};

struct activity {
	/* The question. */
	const struct thread *thread;
	struct time_range range;
	struct time_range axis; /* what the columns divide; empty for none */

	/* The answer. What the three times leave of the range is unknown. */
	uint64_t spent_ns[N_SPENT];
	uint64_t n_intervals[N_SPENT];
	uint64_t columns_ns[ACTIVITY_COLUMNS][N_SPENT];
	struct interval longest_block; /* its thread is NULL if there is none */
	struct top_n waits; /* of struct interval: the longest ones, longest first */
};

/* Answers up to ACTIVITIES_MAX questions in one scan. */
_must_check_ int activities_measure(struct model *model, struct activity *activities, size_t n,
				    struct error *err);
void activity_deinit(struct activity *activity);

uint64_t activity_known_ns(const struct activity *activity);
enum spent activity_mostly(const struct activity *activity);
