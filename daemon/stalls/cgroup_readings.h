/*
 * Reads the limits and counters of the cgroups that are active. A cgroup's use of the CPU includes
 * its children's, so a quiet branch of the tree costs one read. For one thread at a time.
 */
#pragma once

#include "daemon/stalls/disk_readings.h"

/* In a round. More than that take turns. */
#define CGROUP_READINGS_MAX 128
/* Further ones are not read. */
#define CGROUPS_KNOWN_MAX 4096

struct cgroup_readings;

_must_check_ int cgroup_readings_new(struct cgroup_readings **ret, struct error *err);
void cgroup_readings_free(struct cgroup_readings *readings);

/* False where cgroup v1 has the controllers, and so the limits. */
bool cgroup_readings_see_limits(struct cgroup_readings *readings);

/*
 * Adds a round's packets, and gives the number of readings that it skipped. `is_thorough` looks at
 * every cgroup, and adds the idle ones that have a limit: a file should be able to name it.
 */
uint64_t cgroup_readings_put(struct cgroup_readings *readings, const struct disk_readings *disks,
			     uint64_t ts_ns, bool is_thorough, struct evidence_chunk *chunk);

/* Of one that a round has met lately, or NULL. Valid until the next round. */
const char *cgroup_readings_path(const struct cgroup_readings *readings, uint64_t id);
