/* What long_waits.bpf.c and its watcher share. */
#pragma once

#include <linux/types.h>

#include "daemon/bpf/wait.h"

#define LONG_WAIT_RULES_MAX 16
#define LONG_WAIT_RING_BYTES 65536

struct long_wait_settings {
	__u64 shortest_ns; /* of all the thresholds */
	__u64 n_rules;
	struct {
		__u64 threshold_ns;
		__u32 kind, is_scoped;
	} rules[LONG_WAIT_RULES_MAX];
};

/* A record in the ring "reports". */
struct long_wait {
	__u64 ts_ns, length_ns;
	__u32 rule;
	__u32 goes_on;
	__s32 tid, pid;
	char comm[16];
};
