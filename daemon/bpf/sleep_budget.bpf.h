/* Which sleeps --preset stalls records: a sample of the short ones, and no more than a budget. */
#pragma once

#include "daemon/bpf/sleep_call.bpf.h"
#include "daemon/bpf/sleep_start.bpf.h"

#define TASK_INTERRUPTIBLE 0x1
#define TASK_KINDS 0xff /* the bits above only qualify these */

#define UNUSUAL_TIMES_MEAN 8
#define UNUSUAL_MAX_NS (60 * NS_PER_S)

/* For each class, the time up to which its budget is spent: in all, and by each share. */
struct sleep_budget {
	__u64 spent_ns[SLEEP_CLASSES], share_spent_ns[SLEEP_CLASSES][SLEEP_SHARES];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sleep_budget);
} sleep_budgets SEC(".maps");

/* Each thread has its own grid in time. A sleep meets a line of it in proportion to its length. */
static __always_inline bool is_picked(__u32 tid, __u64 since_ns, __u64 now_ns)
{
	__u64 phase = tid * 0x9e3779b9ULL;
	return now_ns - since_ns >= SLEEP_LONG_NS ||
	       ((since_ns + phase) ^ (now_ns + phase)) >> SLEEP_SAMPLE_SHIFT;
}

/* Far longer than the thread's mean time from one sleep to the next, and not most of its life. */
static __always_inline bool is_unusual(struct task_struct *task, __u64 since_ns, __u64 now_ns)
{
	struct task_struct___sleep *own = (void *)task;
	__u64 length_ns = now_ns - since_ns, life_ns = now_ns - own->start_boottime;
	return length_ns < UNUSUAL_MAX_NS && length_ns < life_ns - life_ns / 8 &&
	       (length_ns >> 20) * own->nvcsw >= UNUSUAL_TIMES_MEAN * (life_ns >> 20);
}

static __always_inline enum sleep_class
class_of(struct task_struct *task, const struct sleep_call *call, __u64 since_ns, __u64 now_ns)
{
	bool is_suspect = (task_state(task) & TASK_KINDS) != TASK_INTERRUPTIBLE ||
			  !call->may_idle || is_mutex_wait(call);
	if (now_ns - since_ns < SLEEP_LONG_NS)
		return is_suspect ? SLEEP_SHORT_SUSPECT : SLEEP_SHORT_ORDINARY;
	return is_suspect || is_unusual(task, since_ns, now_ns) ? SLEEP_LONG_SUSPECT
								: SLEEP_LONG_ORDINARY;
}

static __always_inline __u32 share_of(__u32 pid)
{
	return (pid * 0x9e3779b9U >> 16) % SLEEP_SHARES;
}

/* A budget may be spent a few seconds ahead. A share has half of it. */
__noinline int spend_budget(__u32 class, __u32 pid, __u64 now_ns)
{
	struct sleep_budget *budget = bpf_map_lookup_elem(&sleep_budgets, &(__u32){ 0 });
	__u64 index = class;
	barrier_var(index);
	if (!budget || index >= SLEEP_CLASSES)
		return false;
	__u64 *all = &budget->spent_ns[index],
	      *share = &budget->share_spent_ns[index][share_of(pid)];
	if (*all > now_ns + SLEEP_BURST_NS || *share > now_ns + SLEEP_BURST_NS)
		return false;

	__u64 cost_ns = index == SLEEP_LONG_SUSPECT ? NS_PER_S / SLEEP_LONG_SUSPECT_RATE
						    : NS_PER_S / SLEEP_OTHER_RATE;
	*all = (*all > now_ns ? *all : now_ns) + cost_ns;
	*share = (*share > now_ns ? *share : now_ns) + 2 * cost_ns;
	return true;
}

__noinline int count_skipped(__u32 slots, __u32 class)
{
	for (__u32 slot = 0; slot < SLEEP_SLOTS; slot++)
		if (slots >> slot & 1)
			__sync_fetch_and_add(
				&sleep_control.slots[slot].n_skipped[class % SLEEP_CLASSES], 1);
	return 0;
}

static __always_inline bool spend_pending(enum sleep_class class, __u32 pid)
{
	struct pending_request *request = &sleep_control.pending;
	__u32 *all = class == SLEEP_LONG_SUSPECT ? &request->n_taken[0] : &request->n_taken[1];
	__u32 *shares = class == SLEEP_LONG_SUSPECT ? request->n_taken_by_share[0]
						    : request->n_taken_by_share[1];
	if (*all >= PENDING_CLASS_MAX || shares[share_of(pid)] >= PENDING_PROCESS_MAX)
		return false;
	++*all;
	++shares[share_of(pid)];
	return true;
}
