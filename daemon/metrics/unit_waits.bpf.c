/*
 * Counts run-queue waits by unit. Each CPU keeps the last few turns that units had on it, and a
 * wait is shared out among the turns that it spans on the CPU where it began.
 */
#include "daemon/bpf/wait.bpf.h"
#include "daemon/metrics/unit_counts.h"

#define TURNS 16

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
} slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, UNIT_SLOTS);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct unit_counts);
} counts SEC(".maps");

/* Tells the daemon to look at the hierarchy again. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} changes SEC(".maps");

static __always_inline __u32 slot_of(struct task_struct *task)
{
	if (task->pid == 0)
		return SLOT_IDLE;
	__u64 id = task_cgroup_id(task);
	__u32 *slot = bpf_map_lookup_elem(&slots, &id);
	return slot ? *slot : SLOT_OTHER;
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

SEC("tp_btf/sched_switch")
int units_switch(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	__u64 now_ns = bpf_ktime_get_ns();
	__u32 cpu = bpf_get_smp_processor_id(), slot = slot_of(next);

	struct wait *wait = wait_of(previous, 0);
	if (wait) {
		wait->stamp = wait_stamp(now_ns, wait_kind_now(previous, (bool)arguments[0]));
		wait->cpu = cpu;
	}

	wait = wait_of(next, 0);
	if (wait && wait_kind_of(wait->stamp) == WAIT_RUNNABLE) {
		__u64 length_ns = wait_length_ns(wait->stamp, now_ns);
		__u32 first_cpu = wait->cpu;
		struct unit_counts *waited = bpf_map_lookup_elem(&counts, &slot);
		struct turns *turns = bpf_map_lookup_elem(&turns_by_cpu, &first_cpu);
		if (waited && turns) {
			count_wait(waited, length_ns);
			blame(waited, turns, now_ns - length_ns, now_ns);
		}
	}
	if (wait)
		wait->stamp = 0;

	struct turns *turns = bpf_map_lookup_elem(&turns_by_cpu, &cpu);
	if (turns && turns->slots[turns->latest % TURNS] != slot) {
		__u32 turn = (turns->latest + 1) % TURNS;
		turns->since_ns[turn] = now_ns;
		turns->slots[turn] = slot;
		turns->latest = turn;
	}
	return 0;
}

static __always_inline int wake(struct task_struct *task)
{
	struct wait *wait = wait_of(task, 0);
	if (wait && wait_kind_of(wait->stamp) != WAIT_RUNNABLE) {
		wait->stamp = wait_stamp(bpf_ktime_get_ns(), WAIT_RUNNABLE);
		wait->cpu = bpf_core_field_exists(task->wake_cpu) ? task->wake_cpu : 0;
	}
	return 0;
}

SEC("tp_btf/sched_wakeup")
int units_wakeup(__u64 *arguments)
{
	return wake((void *)arguments[0]);
}

SEC("tp_btf/sched_wakeup_new")
int units_new(__u64 *arguments)
{
	return wake((void *)arguments[0]);
}

SEC("tp_btf/cgroup_mkdir")
int units_mkdir(__u64 *arguments)
{
	__u64 nothing = 0;
	bpf_ringbuf_output(&changes, &nothing, sizeof(nothing), 0);
	return 0;
}
