/* What cgroup_times.bpf.h and the daemon share. */
#pragma once

#include <linux/types.h>

#define TIMED_CGROUPS_MAX 2048

/* Of a cgroup's own threads, since the daemon last took it. */
struct cgroup_times {
	__u64 ran_ns, waited_ns;
	/* A thread that was in it at that time. The cgroup may be gone before it is looked for. */
	__u64 seen_ns;
	__u64 tid;
};

struct times_control {
	__u64 since_ns; /* the daemon sets it; 0 turns the adding off */
	struct cgroup_times rest; /* of the cgroups that found no room; it only grows */
	__u32 sees_waits; /* the kernel counts them */
};
