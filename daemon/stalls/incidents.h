/* The daemon's side of incidents.bpf.c. */
#pragma once

#include "daemon/bpf/incidents.h"
#include "daemon/source/context.h"
#include "daemon/stalls/cgroup_readings.h"

#define INCIDENTS_BUDGET_BYTES (INCIDENT_RING_BYTES + 128 * DISK_USERS_MAX)

struct incidents;

/* For the control thread. Notes what this kernel cannot give, and gives NULL if that is all. */
struct incidents *incidents_new(const struct source_context *context);
void incidents_free(struct incidents *incidents);

/* For `doctor`: has the kernel verify the programs. None is attached. */
_must_check_ int incidents_check(struct error *err);

struct incident_counts {
	uint64_t n_recorded, n_lost, n_skipped, n_disk_requests_skipped;
};

/* The rest is for one thread at a time. This adds a packet for each. `cgroups` may be NULL. */
void incidents_put(struct incidents *incidents, const struct cgroup_readings *cgroups,
		   struct evidence_chunk *chunk);
/* Into the open packet: who has used the disks since the last call. */
void incidents_put_disk_users(struct incidents *incidents, struct evidence_chunk *chunk);
struct incident_counts incidents_counts(const struct incidents *incidents);
