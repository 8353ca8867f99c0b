/* The stalls' metrics, by unit and mechanism. */
#pragma once

#include "common/base/buffer.h"
#include "common/control/cgroup_scope.h"

/* Past the first limit, further units count as "other". Past the second, so do mechanisms. */
#define STALL_UNIT_SERIES_MAX 448
#define STALL_SERIES_MAX 512
#define MECHANISM_BYTES 32

struct stall_series {
	char unit[UNIT_NAME_BYTES], mechanism[MECHANISM_BYTES];
	uint64_t n_stalls, total_ns;
};

/* Zero it. */
struct stall_totals {
	struct stall_series *series;
	size_t n_series, capacity;
};

void stall_totals_deinit(struct stall_totals *totals);
void stall_totals_add(struct stall_totals *totals, const char *unit, const char *mechanism,
		      uint64_t n_stalls, uint64_t total_ns);
void stall_totals_expose(const struct stall_totals *totals, struct buffer *out);
