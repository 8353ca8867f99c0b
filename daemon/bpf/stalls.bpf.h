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
#include "daemon/bpf/sleep_budget.bpf.h"
#include "daemon/bpf/sleep_object.bpf.h"
#include "daemon/bpf/task_set.bpf.h"

#define TASK_NEW 0x800

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta {
	struct seq_file *seq;
};

#pragma clang attribute pop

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
	stamp_sleep_start(prev, preempted, now_ns);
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
	for (int depth = 0; draft && depth < SLEEP_SHARED_USER_DEPTH; depth++) {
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

/* In stall_signs.bpf.h. */
static __always_inline void sign_of_sleep(struct task_struct *task, struct sleep_draft *draft,
					  __u64 since_ns, __u64 now_ns);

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
	sign_of_sleep(task, draft, since_ns, now_ns);
	send_draft(slots);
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
