/* What SCHED_USE_STALLS does at a switch and at a wake-up. Nothing asks for it. */
#pragma once

#include "daemon/bpf/context.bpf.h"
#include "daemon/bpf/task_set.bpf.h"

static __always_inline void stalls_switch(void *context, struct task_struct *prev,
					  struct task_struct *next, bool preempted,
					  unsigned int prev_state, __u64 now_ns)
{
}

static __always_inline void stalls_waking(void *context, struct task_struct *task, __u64 now_ns)
{
}
