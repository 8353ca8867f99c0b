/* The daemon's side of cgroup_times.bpf.h. It has one user at a time, on the control thread. */
#pragma once

#include "daemon/bpf/cgroup_times.h"
#include "daemon/bpf/sched_object.h"
#include "daemon/stalls/evidence_chunk.h"

struct cgroup_clock {
	struct sched_object *object; /* NULL while it is stopped */
	uint64_t since_ns;
	struct cgroup_times rest; /* what has been taken of the kernel's */
};

_must_check_ int cgroup_clock_start(struct cgroup_clock *clock, struct sched_object *object,
				    uint64_t now_ns, struct error *err);
void cgroup_clock_stop(struct cgroup_clock *clock);

/* Moves all that has been added up since `since_ns` into a packet, and begins anew. */
void cgroup_clock_put(struct cgroup_clock *clock, uint64_t now_ns, struct evidence_chunk *chunk);
