/*
 * Joins facts that begin something with those that end it: an interrupt, a system call, reclaim, a
 * block request. A pair with a gap inside is dropped, since its ends may not belong together.
 */
#pragma once

#include "client/model/model.h"

/* Beginnings that wait for their end. Further ones are ignored. */
#define PAIRS_OPEN_MAX 262144
#define PAIR_NAME_BYTES 48

struct pair {
	const struct thread *thread; /* who began it */
	struct fact begin, end; /* without their texts */
	char name[PAIR_NAME_BYTES]; /* of an interrupt */
	/*
	 * For a block request, `begin` is its issue. This is when it was queued, if that was seen.
	 */
	uint64_t queued_ns;
};

static inline uint64_t pair_ns(const struct pair *pair)
{
	return pair->end.ts_ns - pair->begin.ts_ns;
}

/* A total order, longest first, for qsort() and struct top_n. */
int pair_compare_length(const void *left, const void *right);

/* As an interval_observer. */
struct pair_observer {
	void *userdata;
	size_t worker_bytes;
	bool (*see)(void *userdata, void *worker, const struct pair *pair);
	bool (*finish)(void *userdata, void *worker);
	void (*deinit)(void *worker);
};

/* Shows the observer each pair of these kinds that ends within `range`. */
_must_check_ int pairs_scan(struct model *model, struct time_range range, uint32_t kinds,
			    const struct pair_observer *observer, struct error *err);
