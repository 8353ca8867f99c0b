/* Turns the object of a sleep, as the kernel gave it, into one that a file may hold. */
#pragma once

#include "common/perf/perf_record.h"
#include "common/stacks/stack_set.h"

/* Past this, all are forgotten, and get new numbers. */
#define FUTEXES_MAX 8192

/* Numbers futexes in the order of meeting them, which hides their addresses. Zero it to start. */
struct futex_numbers {
	struct interner known;
	uint64_t base;
};

void futex_numbers_deinit(struct futex_numbers *futexes);

/* Its number in the set, or 0 if the sleep has none. */
uint32_t sleep_object_add(struct stack_set *set, struct futex_numbers *futexes,
			  const struct perf_record *record);
