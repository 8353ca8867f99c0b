/*
 * The daemon's one BPF object, with one program on each scheduler tracepoint. Each reads the clock
 * once and hands the event to the uses that are wanted, which have a header each. They run with
 * interrupts off, so none interrupts another on its CPU.
 */
#include "daemon/bpf/context.bpf.h"
#include "daemon/bpf/long_waits.bpf.h"
#include "daemon/bpf/records.bpf.h"
#include "daemon/bpf/stall_signs.bpf.h"
#include "daemon/bpf/stalls.bpf.h"
#include "daemon/bpf/unit_counts.bpf.h"

/* The state in which a task left its CPU. By now another CPU may have changed the task's own. */
static __always_inline unsigned int switch_state(__u64 *arguments)
{
	return kernel.switch_gives_state ? READ_ONCE(arguments[3])
					 : task_state((void *)arguments[1]);
}

/*
 * Another CPU may wake a thread before this one has reported its switch. Such a thread has an entry
 * here. It keeps it, so that it is known to have waited if it runs again without a wake-up.
 */
static __always_inline void time_switch_out(struct task_struct *task, bool preempted, __u64 now_ns)
{
	__u32 tid = KERNEL_INT(task, pid);
	enum wait_kind kind = wait_kind_now(task, preempted);
	struct wait *wait = wait_of(tid, kind != WAIT_NONE);
	if (wait && task_state(task) == TASK_DEAD)
		wait->stamp = 0;
	else if (wait)
		wait_begin(wait, tid, kind, task_cpu(task), now_ns);
}

static __always_inline void time_switch_in(struct task_struct *task, __u32 wanted, __u64 now_ns)
{
	__u32 tid = KERNEL_INT(task, pid);
	struct wait *wait = wait_of(tid, false);
	if (wanted & SCHED_USE_UNITS) {
		__u32 slot = unit_slot_of(task, tid), cpu = task_cpu(task);
		if (wait)
			unit_count_wait(slot, wait->cpu == CPU_UNKNOWN ? cpu : wait->cpu,
					wait->stamp, now_ns);
		unit_begin_turn(slot, cpu, now_ns);
	}
	if (wait) {
		long_wait_judge(task, wait, WAIT_RUNNABLE, now_ns, false);
		wait->stamp = 0;
	}
}

static __always_inline void time_waking(struct task_struct *task, __u32 cpu, __u64 now_ns)
{
	__u32 tid = KERNEL_INT(task, pid);
	struct wait *wait = wait_of(tid, true);
	if (!wait)
		return;
	enum wait_kind kind = wait_is_live(wait) ? wait_kind_of(wait->stamp) : WAIT_NONE;
	/* A thread that was preempted on its way to sleep is woken while it already waits. */
	if (kind == WAIT_RUNNABLE)
		return;
	if (kind == WAIT_BLOCKED)
		long_wait_judge(task, wait, WAIT_BLOCKED, now_ns, false);
	wait_begin(wait, tid, WAIT_RUNNABLE, cpu, now_ns);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
	bool preempted = (__u8)arguments[0];
	__u32 wanted = control.wanted;
	__u64 now_ns = bpf_ktime_get_boot_ns();

	if (wanted & SCHED_USE_RECORDS)
		record_switch(prev, next, preempted, switch_state(arguments), now_ns);
	if (wanted & SCHED_USES_OF_WAITS) {
		time_switch_out(prev, preempted, now_ns);
		time_switch_in(next, wanted, now_ns);
	}
	if (wanted & SCHED_USE_STALLS)
		stalls_switch(arguments, prev, next, preempted, switch_state(arguments), now_ns);
	return 0;
}

static __always_inline int waking(__u64 *arguments, bool can_cast)
{
	struct task_struct *task = (void *)arguments[0];
	__u32 wanted = control.wanted;
	__u64 now_ns = bpf_ktime_get_boot_ns();

	if (wanted & SCHED_USE_RECORDS)
		record_wakeup(RECORD_WAKING, task, can_cast, now_ns);
	if (wanted & SCHED_USES_OF_WAITS)
		time_waking(task, CPU_UNKNOWN, now_ns);
	if (wanted & SCHED_USE_STALLS)
		stalls_waking(arguments, task, now_ns);
	return 0;
}

/* The daemon loads one of these two. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
	return waking(arguments, false);
}

SEC("tp_btf/sched_waking")
int on_waking_cast(__u64 *arguments)
{
	return waking(arguments, true);
}

SEC("tp_btf/sched_wakeup_new")
int on_wakeup_new(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	__u32 wanted = control.wanted, tid = KERNEL_INT(task, pid);
	__u64 now_ns = bpf_ktime_get_boot_ns();

	if (wanted & SCHED_USE_RECORDS)
		record_wakeup(RECORD_WAKEUP_NEW, task, false, now_ns);
	struct wait *wait = wanted & SCHED_USES_OF_WAITS ? wait_of(tid, true) : 0;
	if (wait)
		wait_begin(wait, tid, WAIT_RUNNABLE, task_cpu(task), now_ns);
	return 0;
}
