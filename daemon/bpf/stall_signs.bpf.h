/*
 * Signs of stalls, for the stall: rule. None of this runs for an ordinary context switch. A sleep
 * is looked at where the preset records it. Waits for a CPU and long runs come from the kernel's
 * own counts for each thread, which a periodic scan and the thread's exit compare with the last.
 */
#pragma once

#include "daemon/bpf/cgroup_times.bpf.h"
#include "daemon/bpf/stall_sign.h"
#include "daemon/bpf/stalls.bpf.h"

#define NICE_0_PRIO 120
#define PF_EXITING 0x4
/* A share of a thread's time has jumped when it is this many times that of its life before. */
#define JUMP_FACTOR 3
/* ... or, for running, that of about this long before. So a server's start-up is soon forgotten. */
#define LATELY_NS 10000000000ULL
/* Each worker that runs out of work begins an unusual sleep, so those are given longer to end. */
#define UNUSUAL_OPEN_TIMES_MIN 4
/* A sleep that goes on is reported each time that its length doubles, this often. */
#define DOUBLINGS_MAX 12

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sched_info___sign {
	unsigned long pcount;
	unsigned long long run_delay, last_queued;
};

struct cfs_rq___sign {
	int throttle_count;
};

struct sched_entity___sign {
	__u64 sum_exec_runtime;
	struct cfs_rq___sign *cfs_rq;
};

struct task_struct___sign {
	struct sched_entity___sign se;
	struct sched_info___sign sched_info;
	__u64 start_boottime;
	unsigned frozen : 1;
};

#pragma clang attribute pop

struct sign_control sign_control;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, SIGN_RING_BYTES);
} stall_signs SEC(".maps");

struct thread_counts {
	__u64 born_ns, at_ns;
	__u64 ran_ns, waited_ns, n_turns;
	__u64 ran_lately_ns; /* of about the last LATELY_NS */
	__u64 waiting_ns; /* the part of waited_ns that is the present wait */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, SIGN_THREADS_MAX);
	__type(key, __u32);
	__type(value, struct thread_counts);
} sign_counts SEC(".maps");

/* Housekeeping, and work that asked to come last, may wait for as long as it takes. */
static __always_inline bool may_be_victim(struct task_struct *task)
{
	return sign_control.min_ns && !(task->flags & PF_KTHREAD) &&
	       KERNEL_INT(task, prio) <= NICE_0_PRIO && KERNEL_INT(task, policy) != SCHED_IDLE;
}

static __always_inline void send_sign(struct task_struct *task, struct stall_sign *sign)
{
	sign->tid = task->pid;
	sign->pid = task->tgid;
	if (bpf_ringbuf_output(&stall_signs, sign, sizeof(*sign), BPF_RB_NO_WAKEUP) < 0)
		__sync_fetch_and_add(&sign_control.n_lost, 1);
}

static __always_inline bool cannot_be_idle(struct task_struct *task, const struct sleep_call *call)
{
	return (task_state(task) & TASK_KINDS) != TASK_INTERRUPTIBLE || !call->may_idle ||
	       is_mutex_wait(call) ||
	       BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___sign *)task, frozen);
}

/* A thread that lives for one request has no habit, and its one long sleep is most of its life. */
static __always_inline bool is_odd(struct task_struct *task, __u64 since_ns, __u64 now_ns)
{
	__u64 born_ns = ((struct task_struct___sign *)task)->start_boottime;
	return is_unusual(task, since_ns, now_ns) ||
	       (since_ns < born_ns + sign_control.min_ns && now_ns - since_ns < UNUSUAL_MAX_NS);
}

static __always_inline bool is_own_timer(const struct sleep_call *call)
{
	return call->number == __NR_nanosleep || call->number == __NR_clock_nanosleep;
}

/* At the end of a sleep that is recorded. */
static __always_inline void sign_of_sleep(struct task_struct *task, struct sleep_draft *draft,
					  __u64 since_ns, __u64 now_ns)
{
	if (!may_be_victim(task))
		return;
	__u64 length_ns = now_ns - since_ns;
	bool is_long = length_ns >= sign_control.min_ns;
	__u8 flags = draft->record.object.flags;
	struct stall_sign sign;
	__builtin_memset(&sign, 0, sizeof(sign));
	if (cannot_be_idle(task, &draft->call) || (flags & OBJECT_CONNECTING))
		sign.grade = is_long && since_ns >= sleep_control.watched_since_ns ? SIGN_CERTAIN
										   : SIGN_FIRM;
	else if (!is_long || (flags & (OBJECT_LISTENS | OBJECT_ACCEPTED | OBJECT_PARKED)) ||
		 is_own_timer(&draft->call) || !is_odd(task, since_ns, now_ns))
		return;

	sign.kind = SIGN_SLEEP;
	sign.from_ns = since_ns;
	sign.to_ns = now_ns;
	/* A short one was picked to stand for others. */
	sign.lost_ns = length_ns < SLEEP_LONG_NS ? SLEEP_SAMPLE_NS : length_ns;
	send_sign(task, &sign);
}

/* How many times the least length a sleep has reached since the last scan, or 0. */
static __always_inline __u64 doubling_reached(__u64 since_ns)
{
	__u64 before = sign_control.previous_scan_ns > since_ns
			       ? (sign_control.previous_scan_ns - since_ns) / sign_control.min_ns
			       : 0;
	__u64 times = (sign_control.scan_ns - since_ns) / sign_control.min_ns;
	return (times ^ before) > before && !(times >> DOUBLINGS_MAX) ? times : 0;
}

static __always_inline void sign_of_open_sleep(struct task_struct *task, __u64 since_ns)
{
	__u64 now_ns = sign_control.scan_ns, times = doubling_reached(since_ns);
	if (!times || since_ns < sleep_control.watched_since_ns)
		return;
	struct sleep_call call;
	read_call(task, &call);
	struct stall_sign sign;
	__builtin_memset(&sign, 0, sizeof(sign));
	if (cannot_be_idle(task, &call))
		sign.grade = SIGN_CERTAIN;
	else if (times < UNUSUAL_OPEN_TIMES_MIN || call.subject == CALL_ON_EPOLL ||
		 call.subject == CALL_ON_NOTHING || is_parked(task, &call) ||
		 !is_unusual(task, since_ns, now_ns))
		return;

	sign.kind = SIGN_SLEEP;
	sign.goes_on = true;
	sign.from_ns = since_ns;
	sign.to_ns = now_ns;
	sign.lost_ns = now_ns - since_ns;
	send_sign(task, &sign);
}

static __always_inline void read_counts(struct task_struct *task, struct thread_counts *counts)
{
	struct task_struct___sign *own = (void *)task;
	counts->born_ns = own->start_boottime;
	counts->ran_ns = own->se.sum_exec_runtime;
	if (!bpf_core_field_exists(own->sched_info))
		return;
	counts->waited_ns = own->sched_info.run_delay;
	counts->n_turns = own->sched_info.pcount;
	__u64 queued_ns = own->sched_info.last_queued;
	if (!queued_ns || task_state(task) != TASK_RUNNING)
		return;
	__u64 clock_ns = BPF_CORE_READ(run_queue_of(task), clock);
	counts->waiting_ns = clock_ns > queued_ns ? clock_ns - queued_ns : 0;
	counts->waited_ns += counts->waiting_ns;
}

static __always_inline bool is_throttled(struct task_struct *task)
{
	struct task_struct___sign *own = (void *)task;
	if (!bpf_core_field_exists(own->se.cfs_rq))
		return false;
	struct cfs_rq___sign *queue = BPF_CORE_READ(own, se.cfs_rq);
	return bpf_core_field_exists(queue->throttle_count) &&
	       KERNEL_INT_PROBED(queue, throttle_count) > 0;
}

/* Whether `part_ns` is far more of the sign's time than `before_ns` was of the life before it. */
static __always_inline bool has_jumped(const struct stall_sign *sign, __u64 born_ns, __u64 part_ns,
				       __u64 before_ns)
{
	return (part_ns >> 20) * ((sign->from_ns - born_ns) >> 20) >
	       JUMP_FACTOR * (before_ns >> 20) * ((sign->to_ns - sign->from_ns) >> 20);
}

/* What is left of a thread's late running at that time, if it has not run since. */
static __always_inline __u64 ran_lately_ns(const struct thread_counts *counts, __u64 at_ns)
{
	__u64 age_ns = at_ns > counts->at_ns ? at_ns - counts->at_ns : 0;
	return age_ns < LATELY_NS
		       ? counts->ran_lately_ns / (LATELY_NS >> 20) * ((LATELY_NS - age_ns) >> 20)
		       : 0;
}

static __always_inline bool runs_far_more(const struct stall_sign *sign,
					  const struct thread_counts *old, __u64 born_ns)
{
	return has_jumped(sign, born_ns, sign->lost_ns, old->ran_ns) ||
	       (sign->from_ns > born_ns + LATELY_NS &&
		has_jumped(sign, sign->from_ns - LATELY_NS, sign->lost_ns,
			   ran_lately_ns(old, sign->from_ns)));
}

static __always_inline void compare_counts(struct task_struct *task,
					   const struct thread_counts *old,
					   const struct thread_counts *new)
{
	__u64 min_ns = sign_control.min_ns, previous_ns = sign_control.previous_scan_ns;
	struct stall_sign sign;
	__builtin_memset(&sign, 0, sizeof(sign));
	sign.from_ns = old->at_ns > previous_ns ? old->at_ns : previous_ns;
	sign.to_ns = new->at_ns;
	if (sign.to_ns <= sign.from_ns)
		return;
	__u64 interval_ns = sign.to_ns - sign.from_ns;
	__u64 piece_ns = interval_ns / 4 < min_ns ? interval_ns / 4 : min_ns;
	if (piece_ns < min_ns / 4)
		piece_ns = min_ns / 4;

	sign.lost_ns = new->ran_ns - old->ran_ns;
	if (sign.lost_ns >= piece_ns && runs_far_more(&sign, old, new->born_ns)) {
		sign.kind = SIGN_RUN;
		send_sign(task, &sign);
	}

	sign.kind = SIGN_CPU_WAIT;
	sign.lost_ns = new->waited_ns > old->waited_ns ? new->waited_ns - old->waited_ns : 0;
	/* Some wait was at least as long as their mean. */
	__u64 n_waits = new->n_turns > old->n_turns ? new->n_turns - old->n_turns : 1;
	__u64 mean_ns = sign.lost_ns / n_waits;
	if (new->waiting_ns >= min_ns) {
		sign.from_ns = sign.to_ns - new->waiting_ns;
		sign.lost_ns = new->waiting_ns;
		sign.goes_on = true;
		sign.grade = SIGN_CERTAIN;
	} else if (sign.lost_ns < piece_ns) {
		return;
	} else if (mean_ns >= min_ns) {
		sign.grade = SIGN_CERTAIN;
	} else if (mean_ns >= min_ns / 8 || is_throttled(task) ||
		   has_jumped(&sign, new->born_ns, sign.lost_ns, old->waited_ns)) {
		sign.grade = SIGN_FIRM;
	}
	send_sign(task, &sign);
}

/* Counts from before the timing began are stale, unless the scan kept them for the signs. */
static __always_inline void time_counts(struct task_struct *task, const struct thread_counts *old,
					const struct thread_counts *new, bool is_scan)
{
	if (!is_timed(task) || (is_scan && (task->flags & PF_EXITING)) ||
	    (old->at_ns < times_control.since_ns && !may_be_victim(task)))
		return;
	if (new->n_turns)
		times_control.sees_waits = true;
	cgroup_times_add(task, new->ran_ns - old->ran_ns,
			 new->waited_ns > old->waited_ns ? new->waited_ns - old->waited_ns : 0,
			 is_scan);
}

static __always_inline void sign_of_counts(struct task_struct *task, __u64 now_ns, bool lives_on)
{
	__u32 tid = task->pid;
	struct thread_counts new = { .at_ns = now_ns }, old = { 0 };
	read_counts(task, &new);
	struct thread_counts *kept = bpf_map_lookup_elem(&sign_counts, &tid);
	if (kept && kept->born_ns == new.born_ns)
		old = *kept;
	else if (new.born_ns >= sign_control.previous_scan_ns)
		old.at_ns = new.born_ns;
	/* A thread that is new to the scan counts as having been busy. */
	new.ran_lately_ns =
		old.at_ns ? ran_lately_ns(&old, now_ns) + new.ran_ns - old.ran_ns : LATELY_NS;
	if (old.at_ns && sign_control.previous_scan_ns) {
		time_counts(task, &old, &new, lives_on);
		if (may_be_victim(task))
			compare_counts(task, &old, &new);
	}

	if (!lives_on)
		bpf_map_delete_elem(&sign_counts, &tid);
	else
		bpf_map_update_elem(&sign_counts, &tid, &new, BPF_ANY);
}

SEC("iter/task")
int scan_signs(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	if (!task || !(may_be_victim(task) || is_timed(task)) || (task_state(task) & TASK_DEAD) ||
	    !(sessions_of(task) & sleep_control.stalls_slots))
		return 0;
	__u64 since_ns = task_state(task) == TASK_RUNNING ? 0 : sleep_start(task);
	if (since_ns && since_ns < sign_control.scan_ns && may_be_victim(task))
		sign_of_open_sleep(task, since_ns);
	/* The counts of a thread that has slept since before the last scan cannot have changed. */
	if (!since_ns || since_ns >= sign_control.previous_scan_ns)
		sign_of_counts(task, sign_control.scan_ns, true);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit_signs(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	if ((may_be_victim(task) || is_timed(task)) &&
	    (sessions_of(task) & sleep_control.stalls_slots))
		sign_of_counts(task, bpf_ktime_get_boot_ns(), false);
	return 0;
}
