#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/host/pid_namespace.h"
#include "common/trace/renames.h"
#include "daemon/tasks/tracker_internal.h"

/* Notes between two settlings. Past this they are dropped, and treated as a gap is. */
#define NOTES_MAX 131072
#define RESCAN_INTERVAL_NS (5 * NS_PER_S)
/* How long /proc is waited for: on a tick, and in each of two steps before a file is cut. */
#define TICK_WAIT_NS (200 * NS_PER_MS)
#define CUT_WAIT_NS (500 * NS_PER_MS)

struct task_tracker *task_tracker_new(const struct task_tracker_setup *setup)
{
	struct task_tracker *tracker = calloc(1, sizeof(*tracker));
	if (tracker)
		*tracker = (struct task_tracker){
			.setup = *setup,
			.has_proc = proc_shows_host_pids(),
			.mentions_from_ns = UINT64_MAX,
		};
	return tracker;
}

void task_tracker_free(struct task_tracker *tracker)
{
	if (!tracker)
		return;
	id_map_deinit(&tracker->mentioned);
	looks_deinit(&tracker->looks);
	free(tracker->notes);
	free(tracker);
}

void tracker_doubt(struct task_tracker *tracker, uint64_t since_ns)
{
	since_ns = MAX(since_ns, 1);
	tracker->doubt_ns = tracker->doubt_ns ? MIN(tracker->doubt_ns, since_ns) : since_ns;
	tracker->first_doubt_ns = tracker->first_doubt_ns ?: since_ns;
}

static void add_to_set(struct task_tracker *tracker, struct id_map *set, int32_t tid)
{
	if (tid > 0 && !id_map_put(set, (uint64_t)tid, tracker))
		tracker_doubt(tracker, tracker->settled_ns);
}

bool task_tracker_covers(const struct task_tracker *tracker, int32_t tid)
{
	return task_filter_has(tracker->setup.filter, tid);
}

static void remember(struct task_tracker *tracker, int32_t tid)
{
	if (!task_filter_remember(tracker->setup.filter, tid))
		tracker_doubt(tracker, tracker->settled_ns);
}

void task_tracker_cover(struct task_tracker *tracker, const int32_t *tids, size_t n_tids, bool look)
{
	for (size_t i = 0; i < n_tids; i++) {
		remember(tracker, tids[i]);
		if (look)
			looks_ask(tracker, (struct question){ tids[i], .purpose = LOOK_COVERED,
							      .to_ns = UINT64_MAX,
							      .vouched_ns = tracker->settled_ns });
	}
	looks_finish(tracker, clock_boot_ns() + TICK_WAIT_NS);
}

void task_tracker_scan(struct task_tracker *tracker)
{
	if (!tracker->setup.filter->is_narrowed && tracker->has_proc)
		looks_scan(tracker);
}

static void hold_note(struct task_tracker *tracker, const struct task_note *note)
{
	if (tracker->n_notes < NOTES_MAX &&
	    array_reserve(tracker->notes, tracker->notes_capacity, tracker->n_notes + 1))
		tracker->notes[tracker->n_notes++] = *note;
	else
		tracker_doubt(tracker, note->ts_ns);
}

void task_tracker_take(struct task_tracker *tracker, const struct chunk *chunk)
{
	const struct chunk_info *info = &chunk->info;
	if (info->kind == CHUNK_FTRACE && info->gap.reason != GAP_NONE &&
	    info->gap.reason != GAP_OFFLINE && info->gap.tid == 0)
		tracker_doubt(tracker, info->gap.from_ns);

	for (size_t i = 0; i < chunk->n_notes; i++)
		hold_note(tracker, &chunk->notes[i]);
	for (size_t i = 0; i < chunk->n_tids; i++)
		add_to_set(tracker, &tracker->mentioned, chunk->tids[i]);
	if (chunk->n_tids > 0) {
		tracker->mentions_from_ns = MIN(tracker->mentions_from_ns, info->start_ns);
		tracker->mentions_to_ns = MAX(tracker->mentions_to_ns, info->end_ns);
	}
}

void tracker_stamp(struct task *task, uint64_t from_ns, uint64_t to_ns)
{
	if (!task->last_mention_ns || from_ns < task->first_mention_ns)
		task->first_mention_ns = from_ns;
	task->last_mention_ns = MAX(task->last_mention_ns, to_ns);
}

/* A thread's process takes its name from the first thread, so that one is needed too. */
static void mention(struct task_tracker *tracker, struct task *task, uint64_t from_ns,
		    uint64_t to_ns)
{
	tracker_stamp(task, from_ns, to_ns);
	if (task->pid == 0 || task->pid == task->tid)
		return;

	struct task *leader = task_table_find(tracker->setup.table, task->pid, task->start_ns);
	if (leader)
		tracker_stamp(leader, from_ns, to_ns);
	else
		looks_ask(tracker, (struct question){ task->pid, .purpose = LOOK_LEADER, from_ns,
						      to_ns, .since_ns = task->start_ns });
}

void tracker_stamp_lives(struct task_tracker *tracker, struct task *task, struct time_range range)
{
	for (; task; task = task->earlier) {
		if (task->start_ns <= range.to_ns && task->end_ns != task->start_ns)
			mention(tracker, task, range.from_ns, range.to_ns);
		if (task->start_ns + LINGER_NS < range.from_ns)
			break;
	}
}

void task_tracker_mention(struct task_tracker *tracker, int32_t tid, uint64_t ts_ns)
{
	struct task *task = task_table_find(tracker->setup.table, tid, ts_ns);
	if (task)
		mention(tracker, task, ts_ns, ts_ns);
	else if (looks_are_behind(&tracker->looks))
		looks_ask(tracker, (struct question){ tid, .purpose = LOOK_MENTIONED, ts_ns, ts_ns,
						      ts_ns, ts_ns });
}

/* A look that came after this note has dated what it saw back to before it. */
static void undo_early_look(struct task_tracker *tracker, const struct task_note *note)
{
	struct task *task = task_table_find(tracker->setup.table, note->tid, note->ts_ns);
	if (!task || task->end_ns || note->ts_ns > task->sighted_ns)
		return;
	if (note->kind == TASK_NOTE_NEW)
		task->end_ns = task->start_ns; /* the same life, which the note now begins */

	struct task_history *history = note->kind == TASK_NOTE_RENAME	? &task->names
				       : note->kind == TASK_NOTE_CGROUP ? &task->cgroups
									: NULL;
	if (history && history->n_labels == 1 && history->labels[0].since_ns < note->ts_ns) {
		history->labels[0].since_ns = note->ts_ns;
		task->changed = ~0U;
	}
}

static int compare_notes(const void *a, const void *b)
{
	const struct task_note *x = a, *y = b;
	return x->ts_ns != y->ts_ns ? COMPARE(x->ts_ns, y->ts_ns) : COMPARE(x->kind, y->kind);
}

/* The names that threads have after a rename: those that they exit with, or have now. */
struct later_names {
	struct task_tracker *tracker;
	struct id_map exits; /* tid to its last such note; filled when first needed */
	bool has_exits;
	char name[TASK_COMM_BYTES];
};

static const char *later_name(int32_t tid, const struct task_note *rename, void *userdata)
{
	struct later_names *names = userdata;
	struct task_tracker *tracker = names->tracker;
	for (size_t i = 0; !names->has_exits && i < tracker->n_notes; i++)
		if (tracker->notes[i].kind == TASK_NOTE_EXIT &&
		    !id_map_put(&names->exits, (uint64_t)tracker->notes[i].tid, &tracker->notes[i]))
			return NULL;
	names->has_exits = true;

	const struct task_note *last = id_map_get(&names->exits, (uint64_t)tid);
	if (last && last->ts_ns >= rename->ts_ns)
		return last->text;
	if (!tracker->has_proc || tracker->looks.n_asked++ >= LOOKS_MAX) {
		tracker_doubt(tracker, rename->ts_ns);
		return NULL;
	}
	const struct task *task = task_table_find(tracker->setup.table, tid, rename->ts_ns);
	return proc_read_name(tid, task && task->is_kthread, names->name) == 0 ? names->name : NULL;
}

/* Returns false to wait: a thread that has just gone tells its name in the next flush. */
static bool resolve_rename(struct later_names *names, struct task_note *note, bool may_wait)
{
	struct task_table *table = names->tracker->setup.table;
	if (renames_resolve(table, note, later_name, names))
		return true;
	if (may_wait)
		return false;
	if (renames_give_up(table, note, later_name, names) < 0)
		tracker_doubt(names->tracker, note->ts_ns);
	return true;
}

static void apply_note(struct task_tracker *tracker, const struct task_note *note)
{
	undo_early_look(tracker, note);
	if (task_table_apply(tracker->setup.table, note) < 0)
		tracker_doubt(tracker, note->ts_ns);
	/* Under the kernel's pid filter only a recorded task's children are seen to be born. */
	if (note->kind == TASK_NOTE_NEW && tracker->setup.filter->is_narrowed)
		remember(tracker, note->tid);

	struct task *task = task_table_find(tracker->setup.table, note->tid, note->ts_ns);
	if (task) {
		task->is_bystander = !task_tracker_covers(tracker, note->tid);
		mention(tracker, task, note->ts_ns, note->ts_ns);
	}
}

/* Most new tasks are gone by now; those that are not are worth a look, but only one. */
static void follow_up(struct task_tracker *tracker, const struct task_note *note,
		      struct id_map *seen)
{
	if (note->kind != TASK_NOTE_NEW && note->kind != TASK_NOTE_EXEC && !note->text_is_cut)
		return;
	struct task *task = task_table_find(tracker->setup.table, note->tid, note->ts_ns);
	if (!task || task->end_ns || id_map_get(seen, (uint64_t)task->tid))
		return;
	if (looks_ask(tracker,
		      (struct question){ task->tid, .purpose = LOOK_DETAILS, note->ts_ns }))
		add_to_set(tracker, seen, task->tid);
}

/* The notes from `new_from_ns` on may wait for one more flush. */
static void apply_notes(struct task_tracker *tracker, uint64_t new_from_ns)
{
	if (tracker->n_notes == 0)
		return;
	qsort(tracker->notes, tracker->n_notes, sizeof(*tracker->notes), compare_notes);

	size_t n = 0;
	struct later_names names = { tracker };
	for (; n < tracker->n_notes && tracker->notes[n].ts_ns < tracker->settled_ns; n++) {
		struct task_note *note = &tracker->notes[n];
		if (task_note_is_unsure(note) &&
		    !resolve_rename(&names, note, note->ts_ns >= new_from_ns))
			break;
		apply_note(tracker, note);
	}
	id_map_deinit(&names.exits);
	_cleanup_(id_map_deinit) struct id_map seen = { 0 };
	for (size_t i = 0; i < n; i++)
		follow_up(tracker, &tracker->notes[i], &seen);

	tracker->n_notes -= n;
	memmove(tracker->notes, tracker->notes + n, tracker->n_notes * sizeof(*tracker->notes));
	if (tracker->n_notes == 0) {
		free(take_ptr(tracker->notes));
		tracker->notes_capacity = 0;
	}
}

static bool birth_is_held(const struct task_tracker *tracker, int32_t tid)
{
	for (size_t i = 0; i < tracker->n_notes; i++)
		if (tracker->notes[i].tid == tid && tracker->notes[i].kind == TASK_NOTE_NEW)
			return true;
	return false;
}

static void resolve_mention(struct task_tracker *tracker, int32_t tid)
{
	uint64_t from_ns = tracker->mentions_from_ns, to_ns = tracker->mentions_to_ns;
	struct task *task = task_table_find(tracker->setup.table, tid, UINT64_MAX);

	/* No event tells us of a task outside a narrowed session, so each mention checks on it. */
	bool unknown = !task || (task->end_ns && task->end_ns + LINGER_NS < from_ns);
	bool doubtful = !unknown && !task_tracker_covers(tracker, tid);
	/* A kernel thread keeps its name, and its id is not reused within seconds. */
	if (doubtful && task->is_kthread && task->last_mention_ns + LINGER_NS > to_ns)
		doubtful = false;
	struct question question = { tid,     .purpose = LOOK_MENTIONED,
				     from_ns, to_ns,
				     from_ns, .vouched_ns = task ? task->last_mention_ns : 0 };
	if (!(unknown || doubtful) || birth_is_held(tracker, tid) || !looks_ask(tracker, question))
		tracker_stamp_lives(tracker, task, (struct time_range){ from_ns, to_ns });
}

/* Notes need the tasks that they change or inherit from, which a scan may not have come to yet. */
static void look_ahead_of_notes(struct task_tracker *tracker, uint64_t until_ns)
{
	_cleanup_(id_map_deinit) struct id_map seen = { 0 };
	for (size_t i = 0; i < tracker->n_notes; i++)
		if (tracker->notes[i].kind == TASK_NOTE_NEW)
			add_to_set(tracker, &seen, tracker->notes[i].tid);

	for (size_t i = 0; i < tracker->n_notes; i++) {
		const struct task_note *note = &tracker->notes[i];
		int32_t tid = note->kind == TASK_NOTE_NEW ? note->other_tid : note->tid;
		if (tid <= 0 || id_map_get(&seen, (uint64_t)tid) ||
		    task_table_find(tracker->setup.table, tid, UINT64_MAX))
			continue;
		add_to_set(tracker, &seen, tid);
		looks_ask(tracker,
			  (struct question){ tid, .purpose = LOOK_FIRST, .to_ns = note->ts_ns });
	}
	looks_finish(tracker, until_ns);
}

void task_tracker_settle(struct task_tracker *tracker, uint64_t settled_ns, bool thorough)
{
	uint64_t applied_ns = tracker->settled_ns;
	if (settled_ns != applied_ns)
		tracker->settled_before_ns = applied_ns;
	tracker->settled_ns = settled_ns;
	looks_catch_up(tracker, applied_ns, thorough ? clock_boot_ns() + CUT_WAIT_NS : 0);

	uint64_t until_ns = clock_boot_ns() + (thorough ? CUT_WAIT_NS : TICK_WAIT_NS);
	if (looks_are_behind(&tracker->looks))
		look_ahead_of_notes(tracker, until_ns);
	apply_notes(tracker, thorough ? UINT64_MAX : tracker->settled_before_ns);
	if (tracker->has_proc && thorough)
		looks_recheck(tracker, clock_boot_ns() + CUT_WAIT_NS / 2);
	else if (tracker->has_proc && tracker->doubt_ns &&
		 settled_ns >= tracker->rechecked_ns + RESCAN_INTERVAL_NS)
		looks_recheck(tracker, 0);

	id_map_foreach(slot, &tracker->mentioned)
		resolve_mention(tracker, (int32_t)slot->id);
	id_map_deinit(&tracker->mentioned);
	tracker->mentions_from_ns = UINT64_MAX;
	tracker->mentions_to_ns = 0;
	looks_finish(tracker, until_ns);
}

struct pruning {
	struct task_tracker *tracker;
	uint64_t horizon_ns;
	size_t n_exited;
};

static bool keep_if_needed(struct task *task, void *userdata)
{
	struct pruning *pruning = userdata;
	struct task_tracker *tracker = pruning->tracker;
	bool followed = task_tracker_covers(tracker, task->tid);
	if (!task->end_ns && followed)
		return true;
	if (task->end_ns && task->end_ns + LINGER_NS > tracker->settled_ns)
		return true;

	if (task->end_ns && task_table_find(tracker->setup.table, task->tid, UINT64_MAX) == task)
		task_filter_forget(tracker->setup.filter, task->tid);
	bool needed = task->last_mention_ns && task->last_mention_ns >= pruning->horizon_ns;
	pruning->n_exited += needed;
	return needed;
}

size_t task_tracker_prune(struct task_tracker *tracker, uint64_t horizon_ns)
{
	struct pruning pruning = { .tracker = tracker, .horizon_ns = horizon_ns };
	task_table_visit(tracker->setup.table, keep_if_needed, &pruning);
	task_table_forget(tracker->setup.table, clock_minus(horizon_ns, LINGER_NS));
	return pruning.n_exited;
}

struct putting {
	struct time_range range; /* empty for all tasks, mentioned or not */
	unsigned changed;
	struct buffer *out;
};

static bool put_task(struct task *task, void *userdata)
{
	const struct putting *putting = userdata;
	struct time_range range = putting->range;
	if (putting->changed && !(task->changed & putting->changed))
		return true;
	if (range.to_ns && (!task->last_mention_ns || task->last_mention_ns < range.from_ns ||
			    task->first_mention_ns >= range.to_ns))
		return true;

	task->changed &= ~putting->changed;
	task_put_packets(task, range.from_ns, putting->out);
	return true;
}

void task_tracker_put_mentioned(struct task_tracker *tracker, struct time_range range,
				unsigned changed, struct buffer *out)
{
	looks_finish(tracker, clock_boot_ns() + TICK_WAIT_NS);
	task_table_visit(tracker->setup.table, put_task, &(struct putting){ range, changed, out });
}

void task_tracker_store(struct task_tracker *tracker, bool all, struct buffer *tasks,
			struct buffer *notes)
{
	task_tracker_put_mentioned(tracker, (struct time_range){ 0 }, all ? 0 : TASK_UNSTORED,
				   tasks);
	buffer_put(notes, tracker->notes, tracker->n_notes * sizeof(*tracker->notes));
}

/* Mentions are not stored, so a task counts as mentioned all its life. */
static bool resume_task(struct task *task, void *userdata)
{
	const struct task_tracker *tracker = userdata;
	task->inspected = true;
	tracker_stamp(task, task->start_ns,
		      task->end_ns ? task->end_ns + LINGER_NS : tracker->settled_ns);
	return true;
}

void task_tracker_resume(struct task_tracker *tracker, struct reader notes, uint64_t settled_ns)
{
	tracker->settled_ns = settled_ns;
	task_table_visit(tracker->setup.table, resume_task, tracker);

	struct task_note note;
	for (const void *bytes; (bytes = reader_bytes(&notes, sizeof(note)));) {
		memcpy(&note, bytes, sizeof(note));
		note.text[sizeof(note.text) - 1] = '\0';
		hold_note(tracker, &note);
	}
}
