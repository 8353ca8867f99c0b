/* What the daemon tells the scheduler programs: once about the kernel, and then what to do. */
#pragma once

#include <linux/types.h>

#define SCHED_CPUS_MAX 1024
#define SCHED_SLOTS 16
/* The kernel's ceiling on pid_max. */
#define SCHED_TIDS_MAX (1 << 22)
#define MEMBERS_PAGE_TIDS 4096

/* What the programs serve. They are attached while anything is in use. */
enum sched_use {
	SCHED_USE_RULES = 1 << 0,
	SCHED_USE_UNITS = 1 << 1,
	SCHED_USE_STALLS = 1 << 2,
	SCHED_USE_NARROWING = 1 << 3,
	SCHED_USE_RECORDS = 1 << 4,
};

#define SCHED_USES 5
#define SCHED_USES_OF_WAITS (SCHED_USE_RULES | SCHED_USE_UNITS)

/* What CO-RE cannot tell a program. The verifier takes these for constants. */
struct kernel_facts {
	/* On x86: from a CPU's run queue to its preempt count. 0 if that is not known. */
	__s64 preempt_count_distance;
	__u32 preempt_count_bytes;
	__u32 hardirq_shift; /* within the preempt count */
	__u32 can_cast; /* it has bpf_rdonly_cast(), and that spares a call */
	__u32 orders_stores; /* other CPUs see a CPU's stores in their order */
	__u32 generation; /* tells this load of the programs from any other; never 0 */
	__u32 switch_gives_state; /* sched_switch has a fourth argument, from Linux 5.18 */
};

/* The daemon writes these while the programs run. */
struct sched_control {
	__u32 wanted; /* enum sched_use */
	__u32 n_slots; /* none from here on is taken */
	__u32 whole_slots, narrowed_slots; /* masks */
	__u32 record_slots; /* those with a ring */
	__u64 waits_since_ns; /* earlier stamps are left from an earlier use */
};
