/*
 * Reports waits for a CPU, and uninterruptible sleeps, that outlast a rule's threshold: when they
 * end, or when the daemon's periodic scan finds them still going on, whichever is first.
 */
#include "daemon/triggers/long_waits.h"
#include "daemon/bpf/wait.bpf.h"

BPF_SETTINGS(struct long_wait_settings);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, LONG_WAIT_RING_BYTES);
} reports SEC(".maps");

/* The cgroup to which each scoped rule is limited. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, LONG_WAIT_RULES_MAX);
	__type(key, __u32);
	__type(value, __u64);
} scopes SEC(".maps");

/* How many reports found the ring full. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} overflow SEC(".maps");

struct bpf_iter__task {
	void *meta;
	struct task_struct *task;
} __attribute__((preserve_access_index));

static __always_inline bool in_scope(struct task_struct *task, __u32 rule)
{
	__u64 *id = bpf_map_lookup_elem(&scopes, &rule);
	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	for (int i = 0; id && cgroup && i < CGROUP_DEPTH_MAX; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == *id)
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

static __always_inline void send(struct task_struct *task, __u32 rule, __u64 length_ns,
				 bool goes_on)
{
	struct long_wait *report = bpf_ringbuf_reserve(&reports, sizeof(*report), 0);
	if (!report) {
		__u32 zero = 0;
		__u64 *count = bpf_map_lookup_elem(&overflow, &zero);
		if (count)
			__sync_fetch_and_add(count, 1);
		return;
	}
	*report = (struct long_wait){
		.ts_ns = bpf_ktime_get_boot_ns(),
		.length_ns = length_ns,
		.rule = rule,
		.goes_on = goes_on,
		.tid = task->pid,
		.pid = task->tgid,
	};
	bpf_core_read_str(report->comm, sizeof(report->comm), &task->comm);
	bpf_ringbuf_submit(report, BPF_RB_NO_WAKEUP);
}

/* Lengths are on the monotonic clock, so that a suspended machine does not seem stuck. */
static __always_inline void judge(struct task_struct *task, struct wait *wait, __u64 now_ns,
				  bool goes_on)
{
	__u64 stamp = *(volatile __u64 *)&wait->stamp;
	__u64 length_ns = wait_length_ns(stamp, now_ns);
	enum wait_kind kind = wait_kind_of(stamp);
	if (kind == WAIT_NONE || length_ns < settings.shortest_ns)
		return;
	if (kind == WAIT_RUNNABLE && task->policy == SCHED_IDLE)
		return; /* it asked to run only when nothing else does */

	__u32 fired = wait->marked_stamp == stamp ? wait->marks : 0;
	for (__u32 i = 0; i < settings.n_rules && i < LONG_WAIT_RULES_MAX; i++) {
		if (settings.rules[i].kind != kind || length_ns < settings.rules[i].threshold_ns ||
		    (fired >> i & 1) || (settings.rules[i].is_scoped && !in_scope(task, i)))
			continue;
		send(task, i, length_ns, goes_on);
		wait->marks = (wait->marked_stamp == stamp ? wait->marks : 0) | 1U << i;
		wait->marked_stamp = stamp;
	}
}

SEC("tp_btf/sched_switch")
int waits_switch(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	__u64 now_ns = bpf_ktime_get_ns();

	struct wait *wait = wait_of(previous, 0);
	if (wait)
		wait->stamp = wait_stamp(now_ns, wait_kind_now(previous, (bool)arguments[0]));

	wait = wait_of(next, 0);
	if (wait) {
		judge(next, wait, now_ns, false);
		wait->stamp = 0;
	}
	return 0;
}

static __always_inline int wake(struct task_struct *task)
{
	struct wait *wait = wait_of(task, 0);
	/* A thread that was preempted on its way to sleep is woken while it already waits. */
	if (!wait || wait_kind_of(wait->stamp) == WAIT_RUNNABLE)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns();
	judge(task, wait, now_ns, false);
	wait->stamp = wait_stamp(now_ns, WAIT_RUNNABLE);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int waits_wakeup(__u64 *arguments)
{
	return wake((void *)arguments[0]);
}

SEC("tp_btf/sched_wakeup_new")
int waits_new(__u64 *arguments)
{
	return wake((void *)arguments[0]);
}

/* A thread that was stuck before the programs were attached counts from its first scan. */
SEC("iter/task")
int waits_scan(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || task->on_cpu)
		return 0;
	enum wait_kind kind = wait_kind_now(task, false);
	if (kind == WAIT_NONE)
		return 0;

	__u64 now_ns = bpf_ktime_get_ns();
	struct wait *wait = wait_of(task, wait_stamp(now_ns, kind));
	if (wait)
		judge(task, wait, now_ns, true);
	return 0;
}
