#include "tests/unit/ftrace/scheduler.h"

#include <inttypes.h>

#include "common/base/text.h"

#define N_TASKS 40
#define N_TRACED 5

/* clang-format off */
#define SWITCH_FORMAT(state_field) FORMAT("sched_switch", 1, \
	FIELD("char prev_comm[16]", 8, 16, 0) \
	FIELD("pid_t prev_pid", 24, 4, 1) \
	FIELD("int prev_prio", 28, 4, 1) \
	state_field \
	FIELD("char next_comm[16]", 40, 16, 0) \
	FIELD("pid_t next_pid", 56, 4, 1) \
	FIELD("int next_prio", 60, 4, 1), "\"\"")

#define WAKING_FORMAT(success_field) FORMAT("sched_waking", 2, \
	FIELD("char comm[16]", 8, 16, 0) \
	FIELD("pid_t pid", 24, 4, 1) \
	FIELD("int prio", 28, 4, 1) \
	FIELD("int target_cpu", 32, 4, 1) \
	success_field, "\"\"")
/* clang-format on */

struct task {
	int32_t tid, prio;
	char comm[16];
};

struct scheduler {
	struct rig *rig;
	struct scheduler_options options;
	struct buffer *expected;
	struct scheduler_counts counts;
	struct task tasks[N_TASKS], *running;
	uint64_t now_ns;
	bool is_losing;
};

static unsigned roll(struct scheduler *s, unsigned n)
{
	return (unsigned)(random_next(&s->options.seed) % n);
}

static bool is_traced(const struct scheduler *s, const struct task *task)
{
	return !s->options.filtered || (task > s->tasks && task <= s->tasks + N_TRACED);
}

static struct raw begin(struct scheduler *s, uint16_t id, int32_t tid, const char *name)
{
	struct raw raw = raw_new(id, tid);
	raw.bytes[2] = roll(s, 4) ? 1 : (uint8_t)roll(s, 256);
	raw.bytes[3] = roll(s, 4) ? 2 : (uint8_t)roll(s, 256);
	buffer_printf(s->expected, "%" PRIu64 " tid=%d flags=%u/%u %s", s->now_ns, tid,
		      raw.bytes[2], raw.bytes[3], name);
	return raw;
}

static void put_task(struct scheduler *s, struct raw *raw, size_t offset, const char *prefix,
		     const struct task *task)
{
	memcpy(raw->bytes + offset, task->comm, sizeof(task->comm));
	raw_set(raw, offset + 16, 4, (uint32_t)task->tid);
	raw_set(raw, offset + 20, 4, (uint32_t)task->prio);
	buffer_printf(s->expected, " %scomm=\"", prefix);
	text_put_escaped(s->expected, task->comm, strnlen(task->comm, sizeof(task->comm)));
	buffer_printf(s->expected, "\" %spid=%d %sprio=%d", prefix, task->tid, prefix, task->prio);
}

static void do_switch(struct scheduler *s, struct task *next)
{
	/* Running, sleeping, in D, idle and preempted. */
	static const unsigned states[] = { 0, 1, 2, 0x80, 0x100 };

	struct task *prev = s->running;
	s->running = next;
	if (s->is_losing || prev == next || !(is_traced(s, prev) || is_traced(s, next)))
		return;

	int32_t tid = s->options.changing && !roll(s, 100) ? 77 : prev->tid;
	unsigned task_state = states[roll(s, ARRAY_SIZE(states))];
	struct raw raw = begin(s, 1, tid, "sched/sched_switch");
	put_task(s, &raw, 8, "prev_", prev);
	raw_set(&raw, 32, 8, task_state);
	buffer_printf(s->expected, " prev_state=%u", task_state);
	put_task(s, &raw, 40, "next_", next);
	buffer_put_text(s->expected, "\n");
	rig_record(s->rig, s->now_ns, raw.bytes, 64);
	s->counts.n_switches++;
}

static void do_waking(struct scheduler *s, const struct task *woken)
{
	if (s->is_losing || !(is_traced(s, s->running) || is_traced(s, woken)))
		return;

	unsigned cpu = roll(s, 200);
	struct raw raw = begin(s, 2, s->running->tid, "sched/sched_waking");
	put_task(s, &raw, 8, "", woken);
	raw_set(&raw, 32, 4, cpu);
	raw_set(&raw, 36, 4, 1);
	buffer_printf(s->expected, " target_cpu=%u%s\n", cpu, s->options.old ? " success=1" : "");
	rig_record(s->rig, s->now_ns, raw.bytes, s->options.old ? 40 : 36);
	s->counts.n_wakings++;
}

static void do_other(struct scheduler *s)
{
	if (s->is_losing || !is_traced(s, s->running))
		return;
	struct raw raw = begin(s, 3, s->running->tid, "test/other");
	buffer_put_text(s->expected, "\n");
	rig_record(s->rig, s->now_ns, raw.bytes, 8);
}

static void change(struct scheduler *s, struct task *task)
{
	/* With half a character; with no NUL; with something behind the NUL. */
	static const char names[][16] = {
		"fourteen-bytes\xc3", "0123456789abcdef", "ab\0garbage", "ab", "", "a\tb\n\"",
	};
	if (roll(s, 2))
		memcpy(task->comm, names[roll(s, ARRAY_SIZE(names))], sizeof(task->comm));
	else
		task->prio = roll(s, 8) ? (int32_t)roll(s, 140) : -1;
}

static void disturb(struct scheduler *s)
{
	if (s->is_losing) {
		s->rig->page_ns = s->now_ns;
		rig_end_page(s->rig, UINT64_C(1) << 31, 0);
		s->is_losing = false;
	} else {
		rig_flush(s->rig);
		s->is_losing = roll(s, 2);
	}
}

struct scheduler_counts scheduler_run(struct rig *rig, struct scheduler_options options,
				      struct buffer *expected)
{
	rig_add_format(rig, "sched",
		       options.old ? SWITCH_FORMAT(FIELD("long prev_state", 32, 4, 1))
				   : SWITCH_FORMAT(FIELD("long prev_state", 32, 8, 1)));
	rig_add_format(rig, "sched",
		       options.old ? WAKING_FORMAT(FIELD("int success", 36, 4, 1))
				   : WAKING_FORMAT(""));
	rig_add_format(rig, "test", FORMAT("other", 3, "", "\"\""));

	struct scheduler s = { .rig = rig, .options = options, .expected = expected };
	s.running = s.tasks;
	s.now_ns = 5 * NS_PER_S;
	for (int i = 0; i < N_TASKS; i++) {
		s.tasks[i] = (struct task){ .tid = i * i * 2048, .prio = 120 };
		snprintf(s.tasks[i].comm, sizeof(s.tasks[i].comm), "task%d", i % 16);
	}

	for (unsigned i = 0; i < options.n_steps; i++) {
		s.now_ns += options.coarse && roll(&s, 4) ? 0 : 1 + roll(&s, 1 << roll(&s, 29));
		struct task *other = &s.tasks[roll(&s, roll(&s, 2) ? N_TASKS : 2 * N_TRACED)];
		unsigned what = roll(&s, 100);
		if (what < 45)
			do_switch(&s, other);
		else if (what < 85)
			do_waking(&s, other);
		else if (what < 92)
			do_other(&s);
		else if (what < 98 && options.changing)
			change(&s, roll(&s, 2) ? s.running : other);
		else if (what >= 98 && options.lossy)
			disturb(&s);
	}
	rig_flush(rig);
	return s.counts;
}

struct scheduler_options scheduler_variant(unsigned bits)
{
	return (struct scheduler_options){
		.seed = bits,
		.n_steps = 3000,
		.filtered = bits & 1,
		.changing = bits & 2,
		.lossy = bits & 4,
		.coarse = bits & 8,
		.old = bits & 16,
	};
}
