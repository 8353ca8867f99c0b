/* Which limit of a thread's cgroup, or of one above it, was being hit, by the kernel's own counts.
 */
#pragma once

#include "client/explain/timeline.h"

/* The readings that enclose a range. `first` is NULL if there are none. */
struct bracket {
	const struct reading *first, *last;
};

struct bracket bracket_of(const struct series *series, struct time_range range);

static inline uint64_t bracket_ns(struct bracket bracket)
{
	return bracket.first ? bracket.last->ts_ns - bracket.first->ts_ns : 0;
}

/* By how much a running total rose: bracket_rise(bracket, cgroup->cpu_throttles). */
#define bracket_rise(bracket, total) \
	((bracket).first && (bracket).last->total > (bracket).first->total \
		 ? (bracket).last->total - (bracket).first->total \
		 : 0)

/* Whether `path` is that cgroup or lies below it. */
bool cgroup_contains(const char *cgroup, const char *path);

/* The incidents from a time on, in order: for (item = from; item < end; item++). */
const struct reading *incidents_from(const struct timeline *timeline, uint64_t ts_ns);

/* Of any connection. */
bool limits_saw_retransmit(const struct timeline *timeline, struct time_range range);

struct cpu_throttling {
	uint64_t throttled_ns; /* of the step */
	const char *cgroup; /* NULL if it was not throttled */
};

struct cpu_throttling limits_cpu_throttled(const struct timeline *timeline,
					   const struct step *wait);

/*
 * Of the thread's cgroup and those above it, the readings of the one that scores highest. `first`
 * is NULL if all score 0.
 */
struct bracket limits_find(const struct timeline *timeline, const struct thread *thread,
			   struct time_range range,
			   uint64_t (*score)(struct bracket bracket, const void *userdata),
			   const void *userdata);
