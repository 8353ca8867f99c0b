/*
 * Since when each thread has waited for a CPU, or slept uninterruptibly. Only such threads have an
 * entry, so a small table serves any number of idle ones. A thread's id picks one cache line with
 * two entries; while two other waiting threads hold both, its wait is not timed.
 */
#pragma once

#include "daemon/bpf/long_wait_report.h"
#include "daemon/bpf/task_set.bpf.h"

#define WAIT_LINES 16384
#define CPU_UNKNOWN 0xffffffff
/* The two clocks are read one after the other, so their difference is never quite the same. */
#define SUSPEND_MIN_NS 100000000

struct wait {
	/* The time and, in its low bits, the kind: one word, so that CPUs read them together. */
	__u64 stamp;
	__u64 judged_ns; /* when the rules last looked at it */
	__u32 tid;
	__u32 cpu; /* where a wait for a CPU began */
	__u64 padding;
};

struct wait_line {
	struct wait entries[2];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* which aligns it */
	__uint(max_entries, WAIT_LINES);
	__type(key, __u32);
	__type(value, struct wait_line);
} waits SEC(".maps");

__u64 suspended_ns, resumed_ns;

#define WAIT_KIND_MASK 3ULL

static __always_inline __u64 wait_stamp(__u64 now_ns, enum wait_kind kind)
{
	return (now_ns & ~WAIT_KIND_MASK) | kind;
}

static __always_inline enum wait_kind wait_kind_of(__u64 stamp)
{
	return stamp & WAIT_KIND_MASK;
}

static __always_inline __u64 wait_length_ns(__u64 stamp, __u64 now_ns)
{
	return now_ns > stamp ? now_ns - stamp : 0;
}

static __always_inline void note_suspend(void)
{
	/* In this order, a delay between the two readings can only make the difference smaller. */
	__u64 boot_ns = bpf_ktime_get_boot_ns(), monotonic_ns = bpf_ktime_get_ns();
	if (boot_ns > monotonic_ns + suspended_ns + SUSPEND_MIN_NS) {
		resumed_ns = boot_ns;
		suspended_ns = boot_ns - monotonic_ns;
	}
}

/* For a long wait: its start, or the end of the last suspend, which must not look like a stall. */
static __always_inline __u64 wait_start_ns(__u64 stamp)
{
	note_suspend();
	return stamp > resumed_ns ? stamp : resumed_ns;
}

/* What a thread that is not on a CPU is waiting for. */
static __always_inline enum wait_kind wait_kind_now(struct task_struct *task, bool preempted)
{
	unsigned int state = task_state(task);
	if (preempted || state == TASK_RUNNING || state == TASK_WAKING)
		return WAIT_RUNNABLE;
	bool blocked = (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE ||
		       (state & TASK_RTLOCK_WAIT);
	return blocked ? WAIT_BLOCKED : WAIT_NONE;
}

static __always_inline bool wait_is_live(const struct wait *wait)
{
	return wait->stamp >= control.waits_since_ns;
}

/* The thread's live entry; else, with `or_free`, one that is not live; else NULL. */
static __always_inline struct wait *wait_of(__u32 tid, bool or_free)
{
	__u32 index = tid % WAIT_LINES;
	struct wait_line *line = bpf_map_lookup_elem(&waits, &index);
	if (!line || tid == 0)
		return 0;
	struct wait *first = &line->entries[0], *second = &line->entries[1];
	if (first->tid == tid && wait_is_live(first))
		return first;
	if (second->tid == tid && wait_is_live(second))
		return second;
	if (!or_free)
		return 0;
	return !wait_is_live(first) ? first : !wait_is_live(second) ? second : 0;
}

static __always_inline void wait_begin(struct wait *wait, __u32 tid, enum wait_kind kind, __u32 cpu,
				       __u64 now_ns)
{
	wait->tid = tid;
	wait->cpu = cpu;
	WRITE_ONCE(wait->stamp, wait_stamp(now_ns, kind));
}
