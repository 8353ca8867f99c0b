/*
 * Reports waits for a CPU, and uninterruptible sleeps, that outlast a rule's threshold: when they
 * end, or when the daemon's periodic scan finds them still going on, whichever is first.
 */
#pragma once

#include "daemon/bpf/waits.bpf.h"

struct long_wait_rules long_waits;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, LONG_WAIT_RING_BYTES);
} long_wait_reports SEC(".maps");

/* A wait that is before the rules. A global function can take only numbers in Linux 5.10. */
struct long_wait_case {
	struct long_wait report;
	__u64 start_ns, judged_ns;
	__u64 cgroup_ids[CGROUP_DEPTH_MAX]; /* the thread's, then those above it */
	__u32 kind;
};

/* The scan has the second entry, since an interrupt may wake a thread in the middle of it. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32);
	__type(value, struct long_wait_case);
} long_wait_cases SEC(".maps");

static __always_inline bool rule_covers(const struct long_wait_rule *rule,
					const struct long_wait_case *wait)
{
	for (int i = 0; rule->is_scoped && i < CGROUP_DEPTH_MAX && wait->cgroup_ids[i]; i++)
		if (wait->cgroup_ids[i] == rule->cgroup_id)
			return true;
	return !rule->is_scoped;
}

/* A rule fires when the wait has passed its threshold since the wait was last judged. */
__noinline int long_wait_apply_rule(__u32 case_index, __u32 rule_index)
{
	struct long_wait_case *wait = bpf_map_lookup_elem(&long_wait_cases, &case_index);
	struct long_wait_rule *rule = &long_waits.rules[rule_index % LONG_WAIT_RULES_MAX];
	if (!wait || rule->kind != wait->kind)
		return 0;
	__u64 start_ns = wait->start_ns > rule->since_ns ? wait->start_ns : rule->since_ns;
	__u64 due_ns = start_ns + rule->threshold_ns;
	if (due_ns > wait->report.ts_ns || due_ns <= wait->judged_ns || !rule_covers(rule, wait))
		return 0;

	wait->report.rule = rule_index;
	wait->report.length_ns = wait->report.ts_ns - start_ns;
	if ((__s64)(rule->n_sent - rule->n_taken) < LONG_WAIT_QUEUED_MAX &&
	    bpf_ringbuf_output(&long_wait_reports, &wait->report, sizeof(wait->report),
			       BPF_RB_NO_WAKEUP) == 0)
		__sync_fetch_and_add(&rule->n_sent, 1);
	else
		__sync_fetch_and_add(&rule->n_overflowed, 1);
	return 0;
}

__noinline int long_wait_apply_rules(__u32 case_index)
{
	for (__u32 i = 0; i < LONG_WAIT_RULES_MAX && i < long_waits.n_rules; i++)
		long_wait_apply_rule(case_index, i);
	return 0;
}

static __always_inline void list_cgroups(struct task_struct *task, __u64 *ids)
{
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	for (int i = 0; i < CGROUP_DEPTH_MAX; i++) {
		ids[i] = 0;
		if (!cgroup)
			break;
		struct kernfs_node *node = BPF_CORE_READ(cgroup, kn);
		ids[i] = KERNEL_INT_PROBED(node, id);
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
}

static __always_inline void long_wait_judge(struct task_struct *task, struct wait *wait,
					    enum wait_kind kind, __u64 now_ns, bool goes_on)
{
	__u64 stamp = READ_ONCE(wait->stamp);
	__u64 shortest_ns = kind == WAIT_RUNNABLE ? long_waits.shortest_ns[WAIT_RUNNABLE]
						  : long_waits.shortest_ns[WAIT_BLOCKED];
	if (likely(wait_length_ns(stamp, now_ns) < shortest_ns) ||
	    !(control.wanted & SCHED_USE_RULES) || stamp < control.waits_since_ns)
		return;
	if (kind == WAIT_RUNNABLE && KERNEL_INT(task, policy) == SCHED_IDLE)
		return; /* it asked to run only when nothing else does */

	__u32 index = goes_on;
	struct long_wait_case *judged = bpf_map_lookup_elem(&long_wait_cases, &index);
	if (!judged)
		return;
	judged->report = (struct long_wait){
		.ts_ns = now_ns,
		.goes_on = goes_on,
		.tid = KERNEL_INT(task, pid),
		.pid = KERNEL_INT(task, tgid),
	};
	bpf_core_read_str(judged->report.comm, sizeof(judged->report.comm), &task->comm);
	judged->kind = kind;
	judged->start_ns = wait_start_ns(stamp);
	judged->judged_ns = wait->judged_ns;
	wait->judged_ns = now_ns;
	list_cgroups(task, judged->cgroup_ids);
	long_wait_apply_rules(index);
}

/* A thread that was stuck before the programs were attached counts from its first scan. */
SEC("iter/task")
int scan_waits(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task)
		note_suspend(); /* at the end of the list */
	if (!task || KERNEL_INT(task, on_cpu))
		return 0;
	enum wait_kind kind = wait_kind_now(task, false);
	__u32 tid = KERNEL_INT(task, pid);
	struct wait *wait = kind == WAIT_NONE ? 0 : wait_of(tid, true);
	if (!wait)
		return 0;

	__u64 now_ns = bpf_ktime_get_boot_ns();
	if (!wait_is_live(wait))
		wait_begin(wait, tid, kind, task_cpu(task), now_ns);
	else if (kind == WAIT_RUNNABLE || wait_kind_of(wait->stamp) == WAIT_BLOCKED)
		long_wait_judge(task, wait, kind, now_ns, true);
	return 0;
}
