/*
 * Counts run-queue waits by unit. Each CPU keeps the last few turns that units had on it, and a
 * wait is shared out among the turns that it spans on the CPU where it began.
 */
#pragma once

#include "daemon/bpf/unit_counts.h"
#include "daemon/bpf/waits.bpf.h"

#define TURNS 16
#define UNIT_SUSPEND_CHECK_NS 1000000000

struct turns {
	__u64 since_ns[TURNS];
	__u8 slots[TURNS];
	__u32 latest;
	__u8 padding[108]; /* keeps CPUs off each other's cache lines */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct turns);
} turns_by_cpu SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, UNIT_CGROUPS_MAX);
	__type(key, __u64);
	__type(value, __u32);
} unit_slots SEC(".maps");

/* Spares most switches that hash table: a cgroup's id above its slot. The daemon empties it. */
__u64 unit_slot_cache[UNIT_CGROUPS_MAX];

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, UNIT_SLOTS);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct unit_counts);
} unit_counts SEC(".maps");

/* Tells the daemon to look at the hierarchy again. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} cgroup_changes SEC(".maps");

static __always_inline __u32 unit_slot_of(struct task_struct *task, __u32 tid)
{
	if (tid == 0)
		return SLOT_IDLE;
	__u64 id = task_cgroup_id(task);
	__u64 *cached = &unit_slot_cache[id % UNIT_CGROUPS_MAX], word = READ_ONCE(*cached);
	if (likely(word / UNIT_SLOTS == id))
		return word % UNIT_SLOTS;

	__u32 *slot = bpf_map_lookup_elem(&unit_slots, &id);
	if (!slot)
		return SLOT_OTHER;
	WRITE_ONCE(*cached, id * UNIT_SLOTS + *slot);
	return *slot;
}

static __always_inline void count_wait(struct unit_counts *waited, __u64 length_ns)
{
	static const __u32 bounds_us[] = { UNIT_BUCKET_BOUNDS_US };
	__u32 bucket = 0;
	while (bucket < UNIT_BUCKETS - 1 && length_ns > bounds_us[bucket] * 1000ULL)
		bucket++;
	__sync_fetch_and_add(&waited->waits[bucket], 1);
	__sync_fetch_and_add(&waited->waited_ns, length_ns);
}

/* Where the wait outlasted the turns that are kept, they stand for the rest in proportion. */
static __always_inline void blame(struct unit_counts *waited, const struct turns *turns,
				  __u64 from_ns, __u64 to_ns)
{
	__u32 latest = turns->latest;
	__u64 oldest_ns = turns->since_ns[(latest + 1) % TURNS];
	__u64 scale = 1024;
	if (oldest_ns > from_ns && oldest_ns < to_ns)
		scale = ((to_ns - from_ns) << 10) / (to_ns - oldest_ns);

	for (__u32 i = 0; i < TURNS && to_ns > from_ns; i++) {
		__u32 turn = (latest - i) % TURNS;
		__u64 since_ns = turns->since_ns[turn] > from_ns ? turns->since_ns[turn] : from_ns;
		if (since_ns >= to_ns)
			break; /* that CPU has moved on while we read */
		__sync_fetch_and_add(&waited->behind_ns[turns->slots[turn]],
				     (to_ns - since_ns) * scale >> 10);
		to_ns = since_ns;
	}
}

/* A wait of this unit's has ended. */
__noinline int unit_count_wait(__u32 slot, __u32 first_cpu, __u64 stamp, __u64 now_ns)
{
	__u64 length_ns = wait_length_ns(stamp, now_ns);
	if (length_ns > UNIT_SUSPEND_CHECK_NS)
		length_ns = wait_length_ns(wait_start_ns(stamp), now_ns);
	struct unit_counts *waited = bpf_map_lookup_elem(&unit_counts, &slot);
	struct turns *turns = bpf_map_lookup_elem(&turns_by_cpu, &first_cpu);
	if (waited && turns) {
		count_wait(waited, length_ns);
		blame(waited, turns, now_ns - length_ns, now_ns);
	}
	return 0;
}

static __always_inline void unit_begin_turn(__u32 slot, __u32 cpu, __u64 now_ns)
{
	struct turns *turns = bpf_map_lookup_elem(&turns_by_cpu, &cpu);
	if (turns && turns->slots[turns->latest % TURNS] != slot) {
		__u32 turn = (turns->latest + 1) % TURNS;
		turns->since_ns[turn] = now_ns;
		turns->slots[turn] = slot;
		turns->latest = turn;
	}
}

/* At sched_waking the kernel has yet to choose the CPU for which the thread will wait. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct wait *wait = wait_of(KERNEL_INT(task, pid), false);
	if (wait && wait->cpu == CPU_UNKNOWN)
		wait->cpu = task_cpu(task);
	return 0;
}

SEC("tp_btf/cgroup_mkdir")
int on_cgroup_mkdir(__u64 *arguments)
{
	__u64 nothing = 0;
	bpf_ringbuf_output(&cgroup_changes, &nothing, sizeof(nothing), 0);
	return 0;
}
