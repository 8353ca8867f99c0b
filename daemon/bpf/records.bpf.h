/* Writes each switch and wake-up into the rings of the sessions that cover it. */
#pragma once

#include "daemon/bpf/context.bpf.h"
#include "daemon/bpf/record_ring.h"
#include "daemon/bpf/task_set.bpf.h"

/* The scheduler and its run queue's lock each hold one level at a switch. */
#define SWITCH_DEPTH 2

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SCHED_SLOTS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
			__uint(max_entries, 1);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, RECORD_BLOCK_BYTES);
		});
} record_rings SEC(".maps");

/* Only a ring buffer can wake the daemon from under the scheduler's locks. It carries a CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SCHED_SLOTS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, RECORD_BELL_BYTES);
		});
} record_bells SEC(".maps");

/* Learnt at the first switch: its preempt depth, and how much calling a program adds to one. */
__u32 knows_depths, switch_depth, added_depth;

/*
 * After a restart the old daemon's programs and the new one's are attached together, the old ones
 * first. The old one gives up a CPU's ring in the middle of an event, so exactly one writes it.
 */
static __always_inline bool holds_ring(struct record_head *head)
{
	if (unlikely(head->writer != kernel.generation))
		return false;
	__u32 wanted_writer = READ_ONCE(head->wanted_writer);
	if (unlikely(wanted_writer != kernel.generation))
		head->writer = wanted_writer;
	return wanted_writer == kernel.generation;
}

static __always_inline void ring_put(__u32 slot, __u32 cpu, struct sched_record *record)
{
	void *ring = bpf_map_lookup_elem(&record_rings, &slot);
	struct record_head *head = ring ? bpf_map_lookup_elem(ring, &cpu) : 0;
	if (!head || !holds_ring(head) || !(head->kinds >> record->kind & 1))
		return;
	__u32 position = head->position, index = position / RECORDS_PER_BLOCK;
	struct sched_record *block = bpf_map_lookup_elem(ring, &index);
	if (!block)
		return;

	if (!kernel.orders_stores)
		record->check = sched_record_check(record, head->n_written);
	block[position % RECORDS_PER_BLOCK] = *record;
	barrier();
	WRITE_ONCE(head->n_written, head->n_written + 1);
	head->position = position + 1 == head->end ? head->first : position + 1;

	if (likely(--head->until_bell > 0))
		return;
	head->until_bell = head->bell_interval;
	void *bell = bpf_map_lookup_elem(&record_bells, &slot);
	if (bell)
		bpf_ringbuf_output(bell, &cpu, sizeof(cpu), BPF_RB_FORCE_WAKEUP);
}

/* As in ftrace, a narrowed session gets an event if either of its two tasks is a member. */
static __always_inline void rings_put(__u32 cpu, struct sched_record *record)
{
	__u32 slots = control.record_slots;
	for (__u32 slot = 0; slot < SCHED_SLOTS && slots >> slot; slot++) {
		if (!(slots >> slot & 1))
			continue;
		if (!(control.whole_slots >> slot & 1)) {
			void *map = members_of(slot);
			if (!map || !(is_member(map, record->other.tid) ||
				      is_member(map, record->current.tid)))
				continue;
		}
		ring_put(slot, cpu, record);
	}
}

static __always_inline void describe_task(struct record_task *to, struct task_struct *task)
{
	const __u64 *comm = (const void *)task->comm;
	to->comm[0] = comm[0];
	to->comm[1] = comm[1];
	to->tid = KERNEL_INT(task, pid);
	to->prio = KERNEL_INT(task, prio);
}

static __always_inline void record_switch(struct task_struct *prev, struct task_struct *next,
					  bool preempted, unsigned int prev_state, __u64 now_ns)
{
	__u32 cpu = bpf_get_smp_processor_id();
	if (unlikely(!knows_depths)) {
		bool must_yield;
		__u32 depth = read_preempt_count(cpu, &must_yield) & PREEMPT_DEPTH_MASK;
		switch_depth = depth >= SWITCH_DEPTH ? SWITCH_DEPTH : 0;
		added_depth = depth - switch_depth;
		knows_depths = true;
	}

	struct sched_record record = {
		.ts_ns = now_ns,
		.kind = RECORD_SWITCH,
		.flags = CONTEXT_IRQS_OFF,
		.preempt_depth = switch_depth,
		.is_preempted = preempted,
		.detail = prev_state | KERNEL_INT(prev, exit_state),
	};
	describe_task(&record.current, prev);
	describe_task(&record.other, next);
	rings_put(cpu, &record);
}

static __always_inline void record_wakeup(enum record_kind kind, struct task_struct *task,
					  __u64 now_ns)
{
	__u32 cpu = bpf_get_smp_processor_id();
	bool must_yield = false;
	__u32 count = read_preempt_count(cpu, &must_yield);
	struct sched_record record = {
		.ts_ns = now_ns,
		.kind = kind,
		.flags = CONTEXT_IRQS_OFF | interrupts_in(count) |
			 (must_yield ? CONTEXT_NEED_RESCHED : 0),
		.preempt_depth = (count - added_depth) & 0xf,
		.detail = task_cpu(task),
		.current.tid = (__s32)bpf_get_current_pid_tgid(),
	};
	describe_task(&record.other, task);
	rings_put(cpu, &record);
}
