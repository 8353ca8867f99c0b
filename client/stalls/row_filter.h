/* SCOPE and --min, as they apply to rows. */
#pragma once

#include "client/base/scope.h"
#include "client/stalls/row.h"

struct row_filter {
	struct scope scope; /* its range is in wall-clock time */
	uint64_t min_ns; /* 0 if --min was not given */
};

/* Leaves --from and --to to the caller, who knows whose times they are. */
_must_check_ int row_filter_init(struct row_filter *filter, const struct invocation *call,
				 struct error *err);

bool row_filter_has(const struct row_filter *filter, const struct stall_row *row);
