/* Writes each switch and wake-up into the rings of the sessions that cover it. */
#pragma once

#include "daemon/bpf/context.bpf.h"
#include "daemon/bpf/record_ring.h"
#include "daemon/bpf/task_set.bpf.h"

/* The scheduler and its run queue's lock each hold one level at a switch. */
#define SWITCH_DEPTH 2

/* The kernel inlines a look-up only in an array whose size it knows. The daemon sets this one. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SCHED_SLOTS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE);
			__uint(max_entries, 1);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, RECORD_BLOCK_BYTES);
		});
} usual_rings SEC(".maps");

/* Those of any other size. */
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
} other_rings SEC(".maps");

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

/* The idle instruction differs by `is_usual`, or clang would merge two maps' look-ups into one. */
static __always_inline void *block_of(void *ring, __u32 index, bool is_usual)
{
	void *block = bpf_map_lookup_elem(ring, &index);
	__u64 unused;
	if (is_usual)
		asm volatile("%0 = 1" : "=r"(unused));
	else
		asm volatile("%0 = 0" : "=r"(unused));
	return block;
}

static __always_inline struct sched_record *reserve_in(void *ring, bool is_usual, __u32 cpu,
						       enum record_kind kind,
						       struct record_head **ret_head)
{
	struct record_head *head = *ret_head = block_of(ring, cpu, is_usual);
	if (!head || !holds_ring(head) || !(head->kinds >> kind & 1))
		return 0;
	__u32 position = head->position;
	struct sched_record *block = block_of(ring, position / RECORDS_PER_BLOCK, is_usual);
	if (!block)
		return 0;
	barrier_var(block); /* or clang adds to it before the test, which the verifier refuses */
	return &block[position % RECORDS_PER_BLOCK];
}

/* The place for this CPU's next record in a slot's ring, or NULL if it takes none of this kind. */
static __always_inline struct sched_record *
ring_reserve(__u32 slot, __u32 cpu, enum record_kind kind, struct record_head **ret_head)
{
	void *ring = bpf_map_lookup_elem(&usual_rings, &slot);
	if (likely(ring))
		return reserve_in(ring, true, cpu, kind, ret_head);
	ring = bpf_map_lookup_elem(&other_rings, &slot);
	return ring ? reserve_in(ring, false, cpu, kind, ret_head) : 0;
}

static __always_inline void ring_commit(__u32 slot, __u32 cpu, struct record_head *head,
					struct sched_record *record)
{
	if (!kernel.orders_stores)
		record->check = sched_record_check(record, head->n_written);
	barrier();
	WRITE_ONCE(head->n_written, head->n_written + 1);
	head->position = head->position + 1 == head->end ? head->first : head->position + 1;

	if (likely(--head->until_bell > 0))
		return;
	head->until_bell = head->bell_interval;
	void *bell = bpf_map_lookup_elem(&record_bells, &slot);
	if (bell)
		bpf_ringbuf_output(bell, &cpu, sizeof(cpu), BPF_RB_FORCE_WAKEUP);
}

/* As in ftrace, a narrowed session gets an event if either of its two tasks is a member. */
static __always_inline bool slot_records(__u32 slot, __u32 current_tid, __u32 other_tid)
{
	if (!(control.record_slots >> slot & 1))
		return false;
	if (control.whole_slots >> slot & 1)
		return true;
	void *map = members_of(slot);
	return map && (is_member(map, other_tid) || is_member(map, current_tid));
}

#define record_slot_foreach(slot) \
	for (__u32 slot = 0; slot < SCHED_SLOTS && control.record_slots >> slot; slot++)

static __always_inline void describe_task(struct record_task *to, struct task_struct *task,
					  __u32 tid)
{
	const __u64 *comm = (const void *)task->comm;
	to->comm[0] = comm[0];
	to->comm[1] = comm[1];
	to->tid = tid;
	to->prio = KERNEL_INT(task, prio);
}

static __always_inline void learn_depths(__u32 cpu)
{
	bool must_yield;
	__u32 depth = read_preempt_count(cpu, false, &must_yield) & PREEMPT_DEPTH_MASK;
	switch_depth = depth >= SWITCH_DEPTH ? SWITCH_DEPTH : 0;
	added_depth = depth - switch_depth;
	knows_depths = true;
}

static __always_inline void record_switch(struct task_struct *prev, struct task_struct *next,
					  bool preempted, unsigned int prev_state, __u64 now_ns)
{
	__u32 cpu = bpf_get_smp_processor_id();
	__u32 prev_tid = KERNEL_INT(prev, pid), next_tid = KERNEL_INT(next, pid);
	__u32 flags = CONTEXT_IRQS_OFF;
	/* Under PREEMPT_RT a task can leave its CPU in the middle of a softirq. */
	if (bpf_core_field_exists(prev->softirq_disable_cnt))
		flags |= interrupts_in(KERNEL_INT(prev, softirq_disable_cnt));
	if (unlikely(!knows_depths))
		learn_depths(cpu);

	record_slot_foreach(slot)
	{
		struct record_head *head;
		struct sched_record *record =
			slot_records(slot, prev_tid, next_tid)
				? ring_reserve(slot, cpu, RECORD_SWITCH, &head)
				: 0;
		if (!record)
			continue;
		record->ts_ns = now_ns;
		record->kind = RECORD_SWITCH;
		record->flags = flags;
		record->preempt_depth = switch_depth;
		record->is_preempted = preempted;
		record->detail = prev_state | KERNEL_INT(prev, exit_state);
		describe_task(&record->current, prev, prev_tid);
		describe_task(&record->other, next, next_tid);
		ring_commit(slot, cpu, head, record);
	}
}

static __always_inline void record_wakeup(enum record_kind kind, struct task_struct *task,
					  bool can_cast, __u64 now_ns)
{
	__u32 cpu = bpf_get_smp_processor_id();
	__u32 waker_tid = current_tid(), tid = KERNEL_INT(task, pid), target_cpu = task_cpu(task);
	record_slot_foreach(slot)
	{
		struct record_head *head;
		struct sched_record *record = slot_records(slot, waker_tid, tid)
						      ? ring_reserve(slot, cpu, kind, &head)
						      : 0;
		if (!record)
			continue;
		record->ts_ns = now_ns;
		record->kind = kind;
		record->detail = target_cpu;
		record->current.tid = waker_tid;
		describe_task(&record->other, task, tid);

		bool must_yield = false;
		__u32 count = read_preempt_count(cpu, can_cast, &must_yield);
		record->flags = CONTEXT_IRQS_OFF | interrupts_in(count) |
				(must_yield ? CONTEXT_NEED_RESCHED : 0);
		record->preempt_depth = (count - added_depth) & 0xf;
		ring_commit(slot, cpu, head, record);
	}
}
