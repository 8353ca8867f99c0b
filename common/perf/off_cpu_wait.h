/* What the off-CPU program and the daemon share. */
#pragma once

#include <linux/types.h>

#define WAIT_KERNEL_DEPTH 40
#define WAIT_USER_DEPTH 80
#define WAIT_THREADS_MAX 16384
#define WAIT_CGROUPS_MAX 64
#define WAIT_RING_BYTES (4 << 20)

struct off_cpu_settings {
	__u64 min_wait_ns;
	__u64 is_narrowed;
};

/* Leaf first. */
struct wait_stack {
	__u32 n_kernel, n_user;
	__u64 kernel[WAIT_KERNEL_DEPTH];
	__u64 user[WAIT_USER_DEPTH];
};

struct blocked_thread {
	__u64 since_ns; /* 0 while it is not blocked */
	__s32 pid;
	__u32 cpu;
	struct wait_stack stack;
};

/* It begins like a perf sample. Times are CLOCK_MONOTONIC in a record, else CLOCK_BOOTTIME. */
struct off_cpu_wait {
	__s32 pid, tid;
	__u64 end_ns;
	__u64 duration_ns;
	__u32 cpu;
	__u32 is_pending; /* nobody has woken it */
	__s32 waker_pid, waker_tid;
	struct wait_stack stack, waker_stack;
};
