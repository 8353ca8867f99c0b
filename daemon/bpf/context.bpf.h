/* Whether a program runs for a task or for an interrupt, in the form of ftrace's common fields. */
#pragma once

#include "daemon/bpf/kernel.bpf.h"
#include "daemon/bpf/sched_control.h"

#define CONTEXT_IRQS_OFF 0x01
#define CONTEXT_NEED_RESCHED 0x24 /* the thread's flag, and its copy in the preempt count */
#define CONTEXT_HARDIRQ 0x08
#define CONTEXT_SOFTIRQ 0x10
#define CONTEXT_NMI 0x40

#define PREEMPT_DEPTH_MASK 0xff
#define PREEMPT_SERVING_SOFTIRQ 0x100

const volatile struct kernel_facts kernel;

__u64 preempt_count_addresses[SCHED_CPUS_MAX];

/*
 * A program may name a per-CPU variable only under CONFIG_KALLSYMS_ALL. But BTF says how far this
 * one is from the run queue, which is per-CPU too, and to which the current task points.
 */
static __always_inline void *preempt_count_address(__u32 cpu)
{
	__u64 *address = &preempt_count_addresses[cpu % SCHED_CPUS_MAX];
	struct task_struct *task = 0;
	if (unlikely(!*address) && bpf_core_field_exists(task->se.cfs_rq)) {
		task = (void *)bpf_get_current_task();
		struct rq *rq = BPF_CORE_READ(task, se.cfs_rq, rq);
		if (rq && KERNEL_INT_PROBED(rq, cpu) == cpu)
			*address = (__u64)rq + kernel.preempt_count_distance;
	}
	return (void *)*address;
}

/* From Linux 6.2. Some older verifiers refuse a program that names it, even in dead code. */
extern void *bpf_rdonly_cast(const void *address, __u32 type_id) __ksym __weak;

/* A cast spares the helper call. Any struct that begins with a word will do for it. */
static __always_inline __u64 read_kernel_word(const void *address, bool can_cast)
{
	__u64 word = 0;
	if (can_cast)
		return *(__u64 *)bpf_rdonly_cast(address,
						 bpf_core_type_id_kernel(struct thread_info));
	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}

/* Where the count is a word of its own, the word after it is 0 if the task must yield. */
static __always_inline __u32 read_preempt_count(__u32 cpu, bool can_cast, bool *ret_must_yield)
{
	struct task_struct *task = 0;
	__u64 count = 0;
	if (bpf_core_field_exists(task->thread_info.preempt_count)) {
		task = (void *)bpf_get_current_task();
		count = KERNEL_INT_PROBED(task, thread_info.preempt_count);
		*ret_must_yield =
			bpf_core_field_size(task->thread_info.preempt_count) == 8 && !(count >> 32);
	} else if (kernel.preempt_count_bytes == 8) {
		count = read_kernel_word(preempt_count_address(cpu), can_cast);
		*ret_must_yield = !(count >> 32);
	} else if (kernel.preempt_count_bytes == 4) {
		count = (__u32)read_kernel_word(preempt_count_address(cpu), can_cast);
		*ret_must_yield = !(count >> 31);
		count &= ~(1U << 31);
	}

	if (bpf_core_field_exists(task->softirq_disable_cnt)) {
		task = (void *)bpf_get_current_task();
		count |= KERNEL_INT_PROBED(task, softirq_disable_cnt);
	}
	return count;
}

static __always_inline __u32 interrupts_in(__u32 preempt_count)
{
	__u32 interrupts = preempt_count >> kernel.hardirq_shift;
	return (interrupts & 0x0f ? CONTEXT_HARDIRQ : 0) | (interrupts & 0xf0 ? CONTEXT_NMI : 0) |
	       (preempt_count & PREEMPT_SERVING_SOFTIRQ ? CONTEXT_SOFTIRQ : 0);
}

/* The CONTEXT_ bits of interrupts. It costs a helper call or two. */
static __always_inline __u32 interrupt_context(void)
{
	bool must_yield;
	return interrupts_in(read_preempt_count(bpf_get_smp_processor_id(), false, &must_yield));
}
