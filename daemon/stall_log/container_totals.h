/* The stalls' metrics for containers and pods. */
#pragma once

#include "common/containers/cgroup_names.h"
#include "daemon/stall_log/stall_totals.h"

/* Pods come and go for ever, so past this the series that has rested longest ends. */
#define CONTAINER_SERIES_MAX 512

/* Zero it. */
struct container_totals {
	struct container_series *series; /* the one that rose last comes last */
	size_t n_series, capacity;
};

void container_totals_deinit(struct container_totals *totals);
/* Ignores a victim that is in no container and no pod. */
void container_totals_add(struct container_totals *totals, const struct cgroup_names *names,
			  const char *mechanism, uint64_t n_stalls, uint64_t total_ns);
void container_totals_expose(const struct container_totals *totals, struct buffer *out);
