/*
 * Records sleeps, for --preset stalls and for --off-cpu. A switch only stamps the time. The rest is
 * done at the wake-up, when the sleep's length is known and its kernel stack is still in place, or
 * by an iterator for the threads that are asleep when a file is cut.
 *
 * Only a running thread's user stack can be walked. So --off-cpu, which promises user stacks, also
 * takes a note of them each time that one of its threads blocks. The preset does without.
 */
#pragma once

#include "daemon/bpf/context.bpf.h"
#include "daemon/bpf/sleep_object.bpf.h"
#include "daemon/bpf/stalls.h"
#include "daemon/bpf/task_set.bpf.h"

#define TASK_INTERRUPTIBLE 0x1
#define TASK_NEW 0x800
#define TASK_KINDS 0xff /* the bits above only qualify these */

#define NS_PER_S 1000000000ULL

/* Threads whose ids agree in this many bits share a stamp. The other bits are kept as a tag. */
#define STAMP_BITS 15
#define STAMP_TAG_MASK 127ULL

#define UNUSUAL_TIMES_MEAN 8
#define UNUSUAL_MAX_NS (60 * NS_PER_S)
#define SHARED_USER_DEPTH 32

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq___sleep {
	__u64 clock, clock_task;
};

struct cfs_rq___sleep {
	struct rq___sleep *rq;
};

struct sched_entity___sleep {
	__u64 exec_start;
	struct cfs_rq___sleep *cfs_rq;
};

struct task_struct___sleep {
	struct sched_entity___sleep se;
	unsigned long nvcsw;
	__u64 start_boottime;
	unsigned in_iowait : 1;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

#pragma clang attribute pop

struct sleep_control sleep_control;

/* When each thread last left a CPU in a state of sleep. The far future if it was only preempted. */
__u64 sleep_stamps[1 << STAMP_BITS];

/* From the run queues' clock to ours. */
struct {
	__u64 offset_ns, due_ns;
} sleep_clock;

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

/* Each session brings its own ring, and with --off-cpu its own notes. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SLEEP_SLOTS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, 65536);
		});
} sleep_rings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SLEEP_SLOTS);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_HASH);
			__uint(max_entries, 1);
			__uint(key_size, sizeof(__s32));
			__uint(value_size, sizeof(struct sleep_note));
		});
} sleep_notes SEC(".maps");

struct sleep_note blank_sleep_note;

/* Neighbouring ids, which threads of one process have, get stamps in different cache lines. */
static __always_inline __u64 *stamp_of(__u32 tid)
{
	return &sleep_stamps[(tid * 0x9e37) & ((1 << STAMP_BITS) - 1)];
}

static __always_inline struct rq___sleep *run_queue_of(struct task_struct *task)
{
	struct task_struct___sleep *own = (void *)task;
	return bpf_core_field_exists(own->se.cfs_rq) ? BPF_CORE_READ(own, se.cfs_rq, rq) : NULL;
}

/* For a sleep that began before we watched. The interrupts and steal since make it seem shorter. */
static __always_inline __u64 estimate_sleep_start(struct task_struct *task)
{
	struct rq___sleep *queue = run_queue_of(task);
	__u64 last_ran_ns = BPF_CORE_READ((struct task_struct___sleep *)task, se.exec_start);
	if (!queue || !last_ran_ns || !sleep_clock.due_ns)
		return 0;
	return last_ran_ns + BPF_CORE_READ(queue, clock) - BPF_CORE_READ(queue, clock_task) +
	       sleep_clock.offset_ns;
}

/* 0 if it is not asleep. A wake-up can overtake the switch that it ends. */
static __always_inline __u64 sleep_start(struct task_struct *task)
{
	if (KERNEL_INT(task, on_cpu))
		return 0;
	__u32 tid = task->pid;
	__u64 stamp = *stamp_of(tid), since_ns = stamp & ~STAMP_TAG_MASK;
	if ((stamp & STAMP_TAG_MASK) == tid >> STAMP_BITS &&
	    since_ns >= sleep_control.watched_since_ns)
		return since_ns;
	return estimate_sleep_start(task);
}

/* A kernel thread that sleeps is waiting for work, and is not being held up. */
static __always_inline bool is_idle_kthread(struct task_struct *task, unsigned state)
{
	return (task->flags & PF_KTHREAD) &&
	       (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) != TASK_UNINTERRUPTIBLE;
}

static __always_inline __u32 size_or_zero(long size)
{
	return size > 0 ? size : 0;
}

static __always_inline void take_note(void *ctx, struct task_struct *task, unsigned state,
				      __u32 slot, __u64 now_ns)
{
	__s32 tid = task->pid;
	void *notes = bpf_map_lookup_elem(&sleep_notes, &(__u32){ slot });
	if (!notes)
		return;
	if (state & TASK_DEAD) {
		bpf_map_delete_elem(notes, &tid);
		return;
	}

	struct sleep_note *note = bpf_map_lookup_elem(notes, &tid);
	if (!note && bpf_map_update_elem(notes, &tid, &blank_sleep_note, BPF_ANY) == 0)
		note = bpf_map_lookup_elem(notes, &tid);
	if (!note) {
		__sync_fetch_and_add(&sleep_control.slots[slot].n_lost, 1);
		return;
	}
	note->kernel_bytes =
		size_or_zero(bpf_get_stack(ctx, note->kernel, sizeof(note->kernel), 0));
	note->user_bytes = task->flags & PF_KTHREAD
				   ? 0
				   : size_or_zero(bpf_get_stack(ctx, note->user, sizeof(note->user),
								BPF_F_USER_STACK));
	note->since_ns = now_ns & ~STAMP_TAG_MASK;
}

static __always_inline void stalls_switch(void *ctx, struct task_struct *prev,
					  struct task_struct *next, bool preempted,
					  unsigned prev_state, __u64 now_ns)
{
	if (prev_state == TASK_RUNNING)
		return;
	__u32 tid = prev->pid;
	__u64 since_ns = preempted ? ~0ULL : now_ns;
	*stamp_of(tid) = (since_ns & ~STAMP_TAG_MASK) | tid >> STAMP_BITS;

	if (now_ns >= sleep_clock.due_ns) {
		sleep_clock.offset_ns = now_ns - BPF_CORE_READ(run_queue_of(prev), clock);
		sleep_clock.due_ns = now_ns + NS_PER_S;
	}
	if (!sleep_control.off_cpu_slots || preempted ||
	    (is_idle_kthread(prev, prev_state) && !(prev_state & TASK_DEAD)))
		return;
	__u32 slots = sleep_control.off_cpu_slots;
	if (!(prev_state & TASK_DEAD))
		slots &= sessions_of(prev);
	for (__u32 slot = 0; slot < SLEEP_SLOTS; slot++)
		if (slots >> slot & 1)
			take_note(ctx, prev, prev_state, slot, now_ns);
}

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

/* Where the draft's next frames go. There is room for the longest stack, or for the path. */
static __always_inline __u64 *draft_end(struct sleep_draft *draft, __u64 room_bytes)
{
	const __u8 *n = draft->record.n_frames;
	__u64 used = n[SLEEPER_KERNEL] + n[SLEEPER_USER] + n[WAKER_KERNEL] + n[WAKER_USER];
	barrier_var(used);
	return used <= (sizeof(draft->frames) - room_bytes) / 8 ? draft->frames + used : NULL;
}

/* Of those sessions, the ones whose --off-cpu takes this sleep. Its stacks go into the draft. */
__noinline int use_notes(__u32 which, __u32 slots, __u64 since_ns)
{
	struct sleep_draft *draft = draft_of(which);
	if (!draft)
		return 0;
	draft->noted_slots = 0; /* in the map, so that the verifier does not follow each value */
	for (__u32 slot = 0; slot < SLEEP_SLOTS; slot++) {
		__u32 key = slot;
		if (!(slots >> slot & 1) ||
		    draft->record.duration_ns < sleep_control.slots[slot].min_wait_ns)
			continue;
		void *notes = bpf_map_lookup_elem(&sleep_notes, &key);
		struct sleep_note *note =
			notes ? bpf_map_lookup_elem(notes, &draft->record.tid) : 0;
		if (!note || note->since_ns != since_ns)
			continue;

		__u64 kernel_bytes = note->kernel_bytes;
		if (kernel_bytes > sizeof(note->kernel))
			continue;
		bpf_probe_read_kernel(draft->frames, sizeof(note->kernel), note->kernel);
		bpf_probe_read_kernel((char *)draft->frames + kernel_bytes, sizeof(note->user),
				      note->user);
		draft->record.n_frames[SLEEPER_KERNEL] = kernel_bytes / 8;
		draft->record.n_frames[SLEEPER_USER] = note->user_bytes / 8;
		draft->noted_slots |= 1U << slot;
	}
	return draft->noted_slots;
}

/* The frame pointers of a thread that shares the waker's memory can be followed from here. */
__noinline int follow_frame_pointers(__u64 frame)
{
	struct sleep_draft *draft = draft_of(DRAFT_OF_WAKING);
	for (int depth = 0; draft && depth < SHARED_USER_DEPTH; depth++) {
		__u64 *end = draft_end(draft, 8), pair[2];
		if (!end || frame % 8 || bpf_probe_read_user(pair, sizeof(pair), (void *)frame) < 0)
			break;
		*end = pair[1];
		draft->record.n_frames[SLEEPER_USER]++;
		if (pair[0] <= frame)
			break;
		frame = pair[0];
	}
	return 0;
}

static __always_inline void begin_draft(struct sleep_draft *draft, struct task_struct *task,
					__u64 since_ns, __u64 now_ns)
{
	__builtin_memset(&draft->record, 0, sizeof(draft->record));
	draft->task = (__u64)task;
	draft->task = read_word(&draft->task);
	read_call(task, &draft->call);

	struct sleep_record *record = &draft->record;
	record->pid = task->tgid;
	record->tid = task->pid;
	record->end_ns = now_ns;
	record->duration_ns = now_ns - since_ns;
	record->cpu = task_cpu(task);
	record->state = task_state(task);
	record->syscall = draft->call.number;
	if (BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___sleep *)task, in_iowait))
		record->flags = SLEEP_IN_IOWAIT;
}

/* Without a note, the user stack is its leaf alone. */
static __always_inline void take_sleeper_stacks(struct sleep_draft *draft, struct task_struct *task)
{
	long size = bpf_get_task_stack(task, draft->frames, 8 * SLEEP_KERNEL_DEPTH, 0);
	draft->record.n_frames[SLEEPER_KERNEL] = size_or_zero(size) / 8;
	draft->record.flags |= SLEEP_LACKS_SCHEDULER;
	draft->record.callee = size > 0 ? callee_before(draft->frames[0]) : 0;

	__u64 *end = draft_end(draft, 8);
	if (end && draft->call.ip) {
		*end = draft->call.ip;
		draft->record.n_frames[SLEEPER_USER] = 1;
	}
}

static __always_inline void take_waker(void *ctx, struct sleep_draft *draft,
				       struct task_struct *waker)
{
	struct sleep_record *record = &draft->record;
	unsigned context = interrupt_context();
	bool is_kthread = BPF_CORE_READ(waker, flags) & PF_KTHREAD;
	record->flags |= (context & (CONTEXT_HARDIRQ | CONTEXT_NMI) ? SLEEP_WOKEN_IN_HARDIRQ : 0) |
			 (context & CONTEXT_SOFTIRQ ? SLEEP_WOKEN_IN_SOFTIRQ : 0);
	record->waker_pid = BPF_CORE_READ(waker, tgid);
	record->waker_tid = BPF_CORE_READ(waker, pid);
	record->waker_slots = sessions_of_tid(record->waker_tid);

	__u64 *end = draft_end(draft, 8 * SLEEP_KERNEL_DEPTH);
	if (end)
		record->n_frames[WAKER_KERNEL] =
			size_or_zero(bpf_get_stack(ctx, end, 8 * SLEEP_KERNEL_DEPTH, 0)) / 8;
	end = draft_end(draft, 8 * SLEEP_USER_DEPTH);
	if (end && !is_kthread && !(record->flags & SLEEP_WOKEN_IN_HARDIRQ))
		record->n_frames[WAKER_USER] =
			size_or_zero(
				bpf_get_stack(ctx, end, 8 * SLEEP_USER_DEPTH, BPF_F_USER_STACK)) /
			8;
}

/* Adds the object's path, and gives the record's size. */
__noinline int finish_draft(__u32 which)
{
	struct sleep_draft *draft = draft_of(which);
	char *end = draft ? (char *)draft_end(draft, SLEEP_PATH_MAX_BYTES) : NULL;
	__u64 path_bytes = draft ? draft->record.path_bytes : 0;
	barrier_var(path_bytes);
	if (!end || path_bytes > SLEEP_PATH_MAX_BYTES)
		return 0;
	bpf_probe_read_kernel(end, path_bytes, draft->path);
	return end - (char *)draft + path_bytes;
}

#define SLEEP_RECORD_MAX_BYTES __builtin_offsetof(struct sleep_draft, path)

__noinline int send_draft(__u32 slots)
{
	__u64 size = (__u32)finish_draft(DRAFT_OF_WAKING);
	struct sleep_draft *draft = draft_of(DRAFT_OF_WAKING);
	barrier_var(size);
	if (!draft || size > SLEEP_RECORD_MAX_BYTES)
		return 0;
	for (__u32 slot = 0; slot < SLEEP_SLOTS; slot++) {
		__u32 key = slot;
		void *ring = slots >> slot & 1 ? bpf_map_lookup_elem(&sleep_rings, &key) : NULL;
		if (ring && bpf_ringbuf_output(ring, draft, size, BPF_RB_NO_WAKEUP) < 0)
			__sync_fetch_and_add(&sleep_control.slots[slot].n_lost, 1);
	}
	return 0;
}

static __always_inline void stalls_waking(void *ctx, struct task_struct *task, __u64 now_ns)
{
	__u64 since_ns = sleep_start(task);
	if (!since_ns || since_ns >= now_ns)
		return;
	__u32 for_stalls = is_picked(task->pid, since_ns, now_ns) ? sleep_control.stalls_slots : 0;
	if (!(for_stalls | sleep_control.off_cpu_slots) || is_idle_kthread(task, task_state(task)))
		return;
	__u32 covering = sessions_of(task);
	for_stalls &= covering;
	__u32 slots = covering & sleep_control.off_cpu_slots;
	struct sleep_draft *draft = for_stalls | slots ? draft_of(DRAFT_OF_WAKING) : NULL;
	if (!draft)
		return;

	begin_draft(draft, task, since_ns, now_ns);
	slots = slots ? use_notes(DRAFT_OF_WAKING, slots, since_ns) : 0;
	bool has_note = slots;
	if (for_stalls & ~slots) {
		enum sleep_class class = class_of(task, &draft->call, since_ns, now_ns);
		if (spend_budget(class, task->tgid, now_ns))
			slots |= for_stalls;
		else
			count_skipped(for_stalls & ~slots, class);
	}
	if (!slots)
		return;

	struct task_struct *waker = (void *)bpf_get_current_task();
	if (!has_note) {
		take_sleeper_stacks(draft, task);
		if (draft->call.ip && BPF_CORE_READ(waker, tgid) == task->tgid)
			follow_frame_pointers(draft->call.frame);
	}
	take_waker(ctx, draft, waker);
	describe_object(DRAFT_OF_WAKING);
	send_draft(slots);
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

/* Writes the record of each thread that has been asleep for long enough, behind its size. */
SEC("iter/task")
int list_sleepers(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct sleep_draft *draft = draft_of(DRAFT_OF_PENDING);
	if (!task || !draft)
		return 0;
	__u64 n_sleeps = BPF_CORE_READ((struct task_struct___sleep *)task, nvcsw);
	unsigned state = task_state(task);
	__u32 slots = 1U << sleep_control.pending.slot;
	__u64 since_ns = sleep_start(task), at_ns = sleep_control.pending.at_ns;
	if (state == TASK_RUNNING || (state & (TASK_DEAD | TASK_WAKING | TASK_NEW)) ||
	    is_idle_kthread(task, state) || !since_ns || since_ns >= at_ns ||
	    !(slots & sessions_of(task)))
		return 0;

	begin_draft(draft, task, since_ns, at_ns);
	draft->record.flags |= SLEEP_PENDING;
	if (!use_notes(DRAFT_OF_PENDING, slots & sleep_control.off_cpu_slots, since_ns)) {
		if (!(slots & sleep_control.stalls_slots) || at_ns - since_ns < SLEEP_LONG_NS)
			return 0;
		enum sleep_class class = class_of(task, &draft->call, since_ns, at_ns);
		if (!spend_pending(class, task->tgid))
			return count_skipped(slots, class) & 0;
		take_sleeper_stacks(draft, task);
	}

	describe_object(DRAFT_OF_PENDING);
	__u64 size = (__u32)finish_draft(DRAFT_OF_PENDING), written = size;
	barrier_var(size);
	/* If it has run meanwhile, what was read may be anything. */
	if (size > SLEEP_RECORD_MAX_BYTES || KERNEL_INT(task, on_cpu) ||
	    BPF_CORE_READ((struct task_struct___sleep *)task, nvcsw) != n_sleeps)
		return 0;
	bpf_seq_write(ctx->meta->seq, &written, sizeof(written));
	bpf_seq_write(ctx->meta->seq, draft, size);
	return 0;
}
