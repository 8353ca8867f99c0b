/*
 * Notes the stack of each thread that blocks, and reports it with the waker's if the wait turns out
 * to be long enough. A user stack can be walked only while its thread runs, so it has to be taken
 * before the length of the wait is known.
 */
#include "common/perf/off_cpu_wait.h"
#include "daemon/bpf/kernel.bpf.h"

BPF_SETTINGS(struct off_cpu_settings);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WAIT_THREADS_MAX);
	__type(key, __s32);
	__type(value, struct blocked_thread);
} blocked SEC(".maps");

/* What a narrowed session records: threads, and cgroups by id. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WAIT_THREADS_MAX);
	__type(key, __s32);
	__type(value, __u8);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, WAIT_CGROUPS_MAX);
	__type(key, __u64);
	__type(value, __u8);
} cgroups SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, WAIT_RING_BYTES);
} waits SEC(".maps");

/* One entry: the waits and threads that did not fit. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} lost SEC(".maps");

/* One entry of zeros, too large for the program's stack. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct blocked_thread);
} blank SEC(".maps");

static __always_inline void count_loss(void)
{
	__u32 first = 0;
	__u64 *count = bpf_map_lookup_elem(&lost, &first);
	if (count)
		__sync_fetch_and_add(count, 1);
}

static __always_inline bool is_target(struct task_struct *task, __s32 tid)
{
	if (!settings.is_narrowed || bpf_map_lookup_elem(&threads, &tid))
		return true;

	struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
	for (int depth = 0; depth < CGROUP_DEPTH_MAX && cgroup; depth++) {
		__u64 id = BPF_CORE_READ(cgroup, kn, id);
		if (bpf_map_lookup_elem(&cgroups, &id))
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

static __always_inline void take_stack(void *context, struct wait_stack *stack, bool with_user)
{
	long size = bpf_get_stack(context, stack->kernel, sizeof(stack->kernel), 0);
	stack->n_kernel = size > 0 ? (__u32)size / sizeof(__u64) : 0;
	size = with_user
		       ? bpf_get_stack(context, stack->user, sizeof(stack->user), BPF_F_USER_STACK)
		       : 0;
	stack->n_user = size > 0 ? (__u32)size / sizeof(__u64) : 0;
}

static __always_inline struct blocked_thread *entry_for(__s32 tid)
{
	struct blocked_thread *entry = bpf_map_lookup_elem(&blocked, &tid);
	if (entry)
		return entry;
	__u32 first = 0;
	struct blocked_thread *zeros = bpf_map_lookup_elem(&blank, &first);
	if (!zeros || bpf_map_update_elem(&blocked, &tid, zeros, BPF_ANY) != 0)
		count_loss();
	return bpf_map_lookup_elem(&blocked, &tid);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	bool preempted = (__u8)arguments[0];
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];

	/* A wake-up can overtake the switch that it ends. */
	__s32 tid = next->pid;
	struct blocked_thread *entry = tid ? bpf_map_lookup_elem(&blocked, &tid) : 0;
	if (entry)
		entry->since_ns = 0;

	tid = previous->pid;
	unsigned int state = task_state(previous);
	if (preempted || tid == 0 || state == TASK_RUNNING)
		return 0;
	if (state & TASK_DEAD) {
		bpf_map_delete_elem(&blocked, &tid);
		bpf_map_delete_elem(&threads, &tid);
		return 0;
	}

	/* A kernel thread that sleeps is waiting for work, and is not being held up. */
	bool is_kthread = previous->flags & PF_KTHREAD;
	if (is_kthread && (!(state & TASK_UNINTERRUPTIBLE) || (state & TASK_NOLOAD)))
		return 0;
	entry = is_target(previous, tid) ? entry_for(tid) : 0;
	if (!entry)
		return 0;
	entry->pid = previous->tgid;
	entry->cpu = bpf_get_smp_processor_id();
	take_stack(arguments, &entry->stack, !is_kthread);
	entry->since_ns = bpf_ktime_get_boot_ns();
	return 0;
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
	__s32 tid = ((struct task_struct *)arguments[0])->pid;
	struct blocked_thread *entry = bpf_map_lookup_elem(&blocked, &tid);
	__u64 since_ns = entry ? entry->since_ns : 0;
	if (!entry || since_ns == 0)
		return 0;
	entry->since_ns = 0;
	__u64 now_ns = bpf_ktime_get_boot_ns();
	if (now_ns < since_ns + settings.min_wait_ns)
		return 0;

	struct off_cpu_wait *wait = bpf_ringbuf_reserve(&waits, sizeof(*wait), 0);
	if (!wait) {
		count_loss();
		return 0;
	}
	wait->pid = entry->pid;
	wait->tid = tid;
	wait->end_ns = now_ns;
	wait->duration_ns = now_ns - since_ns;
	wait->cpu = entry->cpu;
	wait->is_pending = false;
	bpf_probe_read_kernel(&wait->stack, sizeof(wait->stack), &entry->stack);

	/* Of a waker outside the targets, only what it did in the kernel. */
	__u64 ids = bpf_get_current_pid_tgid();
	wait->waker_pid = (__s32)(ids >> 32);
	wait->waker_tid = (__s32)ids;
	take_stack(arguments, &wait->waker_stack,
		   is_target((void *)bpf_get_current_task(), wait->waker_tid));
	bpf_ringbuf_submit(wait, BPF_RB_NO_WAKEUP);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	__s32 parent = ((struct task_struct *)arguments[0])->pid;
	__s32 child = ((struct task_struct *)arguments[1])->pid;
	__u8 present = 1;
	if (bpf_map_lookup_elem(&threads, &parent) &&
	    bpf_map_update_elem(&threads, &child, &present, BPF_ANY) != 0)
		count_loss();
	return 0;
}

/* A thread that calls exec takes over the id of its process. */
SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	__s32 tid = ((struct task_struct *)arguments[0])->pid, old_tid = (__s32)arguments[1];
	__u8 present = 1;
	if (tid == old_tid)
		return 0;
	bpf_map_delete_elem(&blocked, &old_tid);
	if (bpf_map_delete_elem(&threads, &old_tid) == 0)
		bpf_map_update_elem(&threads, &tid, &present, BPF_ANY);
	return 0;
}
