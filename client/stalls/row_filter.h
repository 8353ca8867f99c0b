/* SCOPE and --min, as they apply to rows. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/base/scope_search.h"
#include "client/stalls/row.h"

#define ROW_SEARCH_OFFERS_MAX 16384

/* The victims that a filter has turned away, for suggesting names. Any thread may add to it. */
struct row_search {
	pthread_mutex_t lock;
	struct scope_search search;
	atomic_bool is_over;
	size_t n_offers;
	_Atomic uint64_t offered[4096]; /* the hashes of recent ones */
};

struct row_filter {
	struct scope scope; /* its range is in wall-clock time */
	uint64_t min_ns; /* 0 if --min was not given */
	struct row_search *search; /* optional */
};

/* Leaves --from and --to to the caller, who knows whose times they are. */
_must_check_ int row_filter_init(struct row_filter *filter, const struct invocation *call,
				 struct error *err);

bool row_filter_has(const struct row_filter *filter, const struct stall_row *row);
