/* When a thread went to sleep: from a stamp made at the switch, or else from the scheduler. */
#pragma once

#include "daemon/bpf/kernel.bpf.h"
#include "daemon/bpf/stalls.h"

#define NS_PER_S 1000000000ULL

/* Threads whose ids agree in this many bits share a stamp. The other bits are kept as a tag. */
#define STAMP_BITS 15
#define STAMP_TAG_MASK 127ULL

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___sleep {
	__u64 clock, clock_task;
};

struct cfs_rq___sleep {
	struct rq___sleep *rq;
};

struct sched_entity___sleep {
	__u64 exec_start;
	struct cfs_rq___sleep *cfs_rq;
};

struct task_struct___sleep {
	struct sched_entity___sleep se;
	unsigned long nvcsw;
	__u64 start_boottime;
	unsigned in_iowait : 1;
};

#pragma clang attribute pop

struct sleep_control sleep_control;

/* When each thread last left a CPU in a state of sleep. The far future if it was only preempted. */
__u64 sleep_stamps[1 << STAMP_BITS];

/* From the run queues' clock to ours. */
struct {
	__u64 offset_ns, due_ns;
} sleep_clock;

/* Neighbouring ids, which threads of one process have, get stamps in different cache lines. */
static __always_inline __u64 *stamp_of(__u32 tid)
{
	return &sleep_stamps[(tid * 0x9e37) & ((1 << STAMP_BITS) - 1)];
}

static __always_inline struct rq___sleep *run_queue_of(struct task_struct *task)
{
	struct task_struct___sleep *own = (void *)task;
	return bpf_core_field_exists(own->se.cfs_rq) ? BPF_CORE_READ(own, se.cfs_rq, rq) : NULL;
}

/* For a sleep that began before we watched. The interrupts and steal since make it seem shorter. */
static __always_inline __u64 estimate_sleep_start(struct task_struct *task)
{
	struct rq___sleep *queue = run_queue_of(task);
	__u64 last_ran_ns = BPF_CORE_READ((struct task_struct___sleep *)task, se.exec_start);
	if (!queue || !last_ran_ns || !sleep_clock.due_ns)
		return 0;
	return last_ran_ns + BPF_CORE_READ(queue, clock) - BPF_CORE_READ(queue, clock_task) +
	       sleep_clock.offset_ns;
}

/* 0 if it is not asleep. A wake-up can overtake the switch that it ends. */
static __always_inline __u64 sleep_start(struct task_struct *task)
{
	if (KERNEL_INT(task, on_cpu))
		return 0;
	__u32 tid = task->pid;
	__u64 stamp = *stamp_of(tid), since_ns = stamp & ~STAMP_TAG_MASK;
	if ((stamp & STAMP_TAG_MASK) == tid >> STAMP_BITS &&
	    since_ns >= sleep_control.watched_since_ns)
		return since_ns;
	return estimate_sleep_start(task);
}

static __always_inline void stamp_sleep_start(struct task_struct *prev, bool preempted,
					      __u64 now_ns)
{
	__u32 tid = prev->pid;
	__u64 since_ns = preempted ? ~0ULL : now_ns;
	*stamp_of(tid) = (since_ns & ~STAMP_TAG_MASK) | tid >> STAMP_BITS;

	if (now_ns >= sleep_clock.due_ns) {
		sleep_clock.offset_ns = now_ns - BPF_CORE_READ(run_queue_of(prev), clock);
		sleep_clock.due_ns = now_ns + NS_PER_S;
	}
}
