/*
 * Adds up by cgroup how long threads ran, and waited for a CPU. The figures are those that the scan
 * of stall_signs.bpf.h and a thread's exit read anyway, so a context switch pays nothing for them.
 */
#pragma once

#include "daemon/bpf/cgroup_times.h"
#include "daemon/bpf/kernel.bpf.h"

struct times_control times_control;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, TIMED_CGROUPS_MAX);
	__type(key, __u64);
	__type(value, struct cgroup_times);
} cgroup_times SEC(".maps");

static __always_inline bool is_timed(struct task_struct *task)
{
	return times_control.since_ns && !(task->flags & PF_KTHREAD);
}

/* Only the scan renews the thread that stands for a cgroup, since exits run side by side. */
static __always_inline void cgroup_times_add(struct task_struct *task, __u64 ran_ns,
					     __u64 waited_ns, bool is_scan)
{
	if (!ran_ns && !waited_ns)
		return;
	__u64 id = task_cgroup_id(task);
	struct cgroup_times first = { .seen_ns = bpf_ktime_get_boot_ns(), .tid = task->pid };
	struct cgroup_times *times = bpf_map_lookup_elem(&cgroup_times, &id);
	if (!times) {
		bpf_map_update_elem(&cgroup_times, &id, &first, BPF_NOEXIST);
		times = bpf_map_lookup_elem(&cgroup_times, &id);
	}
	if (!times) {
		__sync_fetch_and_add(&times_control.rest.ran_ns, ran_ns);
		__sync_fetch_and_add(&times_control.rest.waited_ns, waited_ns);
		return;
	}
	if (is_scan) {
		times->seen_ns = first.seen_ns;
		times->tid = first.tid;
	}
	__sync_fetch_and_add(&times->ran_ns, ran_ns);
	__sync_fetch_and_add(&times->waited_ns, waited_ns);
}
