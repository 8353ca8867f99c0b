/* What long_waits.bpf.h and the daemon share. */
#pragma once

#include <linux/types.h>

/* Of all sessions together. */
#define LONG_WAIT_RULES_MAX 128
/* So many reports of one rule may wait for the daemon, so that its storm spares the others. */
#define LONG_WAIT_QUEUED_MAX 1024
#define LONG_WAIT_RING_BYTES (512 * 1024)

enum wait_kind {
	WAIT_NONE, /* running, or asleep by choice */
	WAIT_RUNNABLE,
	WAIT_BLOCKED,
	WAIT_KINDS,
};

struct long_wait_rule {
	__u32 kind; /* WAIT_NONE while the entry is free */
	__u32 is_scoped;
	__u64 threshold_ns;
	__u64 since_ns; /* a wait that is older counts from here */
	__u64 cgroup_id; /* of its scope */
	__u64 n_taken;
	__u64 n_sent, n_overflowed; /* the programs write these */
};

struct long_wait_rules {
	__u64 shortest_ns[WAIT_KINDS]; /* of each kind's thresholds */
	__u32 n_rules; /* none from here on is in use */
	struct long_wait_rule rules[LONG_WAIT_RULES_MAX];
};

/* A record in the ring "long_wait_reports". */
struct long_wait {
	__u64 ts_ns, length_ns;
	__u32 rule;
	__u32 goes_on;
	__s32 tid, pid;
	char comm[16];
};
