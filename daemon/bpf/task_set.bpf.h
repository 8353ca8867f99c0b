/*
 * Which sessions cover a thread. Each has a slot, and a narrowed one has a byte for every thread
 * id: unlike a hash table that cannot fill up, and unlike bits it needs no atomic operation.
 */
#pragma once

#include "daemon/bpf/kernel.bpf.h"
#include "daemon/bpf/sched_control.h"

struct sched_control control;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SCHED_SLOTS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE);
			__uint(max_entries, SCHED_TIDS_MAX / MEMBERS_PAGE_TIDS);
			__uint(key_size, sizeof(__u32));
			__uint(value_size, MEMBERS_PAGE_TIDS);
		});
} members SEC(".maps");

#define slot_foreach(slot) \
	for (__u32 slot = 0; slot < SCHED_SLOTS && slot < control.n_slots; slot++)

/* The map of a narrowed slot, or NULL. */
static __always_inline void *members_of(__u32 slot)
{
	return bpf_map_lookup_elem(&members, &slot);
}

static __always_inline __u8 *member_byte(void *map, __u32 tid)
{
	__u32 index = tid / MEMBERS_PAGE_TIDS;
	__u8 *page = bpf_map_lookup_elem(map, &index);
	return page ? page + tid % MEMBERS_PAGE_TIDS : 0;
}

static __always_inline __u32 is_member(void *map, __u32 tid)
{
	__u8 *byte = member_byte(map, tid);
	return byte ? *byte & 1 : 0;
}

/* The mask of the slots that cover a thread. It is global so that it is verified only once. */
__noinline int sessions_of_tid(__u32 tid)
{
	__u32 mask = control.whole_slots;
	slot_foreach(slot)
	{
		void *map = members_of(slot);
		if (map)
			mask |= is_member(map, tid) << slot;
	}
	return mask;
}

static __always_inline __u32 sessions_of(struct task_struct *task)
{
	return control.narrowed_slots ? sessions_of_tid(KERNEL_INT(task, pid))
				      : control.whole_slots;
}

static __always_inline void task_sets_inherit(__u32 parent_tid, __u32 child_tid)
{
	slot_foreach(slot)
	{
		void *map = members_of(slot);
		__u8 *byte = map ? member_byte(map, child_tid) : 0;
		if (byte)
			*byte = is_member(map, parent_tid);
	}
}

/* Thread 0, an idle task, is never a member. */
SEC("tp_btf/sched_process_free")
int on_task_free(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	task_sets_inherit(0, KERNEL_INT(task, pid));
	return 0;
}

/* The daemon may have added this id after its last owner had gone. */
SEC("tp_btf/task_newtask")
int on_new_task(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	task_sets_inherit(0, KERNEL_INT(task, pid));
	return 0;
}

/* This is where ftrace's filter follows a child too. It comes before the child's first wake-up. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	task_sets_inherit(KERNEL_INT(parent, pid), KERNEL_INT(child, pid));
	return 0;
}
