/* What unit_counts.bpf.h and the daemon share. The daemon gives each unit a slot. */
#pragma once

#include <linux/types.h>

#define UNIT_SLOTS 256
#define UNIT_CGROUPS_MAX 8192

enum {
	SLOT_OTHER, /* cgroups that have no slot, or none yet */
	SLOT_IDLE,
	SLOT_KERNEL, /* the root cgroup */
	SLOT_FIRST_UNIT,
};

/* The upper bounds of a histogram's buckets, before the one that has none. */
#define UNIT_BUCKET_BOUNDS_US 10, 100, 1000, 2500, 5000, 10000, 25000, 100000, 250000, 1000000
#define UNIT_BUCKETS 11

/* The waits of one unit's threads. */
struct unit_counts {
	__u64 waits[UNIT_BUCKETS];
	__u64 waited_ns;
	__u64 behind_ns[UNIT_SLOTS]; /* how much of that each slot held the CPU */
};
