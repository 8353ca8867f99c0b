/*
 * What each thread is waiting for, and since when. The table forgets the threads that have been
 * asleep longest, so exits need no hook, and nothing is allocated under the scheduler's locks.
 */
#pragma once

#include "daemon/bpf/kernel.bpf.h"
#include "daemon/bpf/wait.h"

struct wait {
	/*
	 * The time and, in its low bits, the kind: one word, so that other CPUs read them together.
	 */
	__u64 stamp;
	/* For the program's own use. */
	__u64 marked_stamp;
	__u32 marks, cpu;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__type(key, int);
	__type(value, struct wait);
} waits SEC(".maps");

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

/* What a thread that is not on a CPU is waiting for. */
static __always_inline enum wait_kind wait_kind_now(struct task_struct *task, bool preempted)
{
	unsigned int state = task_state(task);
	if (preempted || state == TASK_RUNNING)
		return WAIT_RUNNABLE;
	bool blocked = (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	return blocked ? WAIT_BLOCKED : WAIT_NONE;
}

/* The thread's entry, which starts out as `stamp` if it is new. NULL for a CPU's idle task. */
static __always_inline struct wait *wait_of(struct task_struct *task, __u64 stamp)
{
	int tid = task->pid;
	if (tid == 0)
		return NULL;
	struct wait *wait = bpf_map_lookup_elem(&waits, &tid);
	if (wait)
		return wait;
	struct wait fresh = { .stamp = stamp };
	bpf_map_update_elem(&waits, &tid, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&waits, &tid);
}
