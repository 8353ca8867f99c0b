#include "client/import/task_discovery.h"

#include "common/base/id_map.h"
#include "common/base/interner.h"
#include "common/base/text.h"
#include "common/trace/renames.h"

/* Beside the kinds of task notes: an event showed the thread's name. */
#define FACT_SIGHTING 0
/* How far ahead to look for the outcome of a rename that does not say whom it is about. */
#define LOOK_AHEAD_FACTS 4096

/* A task note, made small, since all must be held until they can be put in order. */
struct fact {
	uint64_t ts_ns, clone_flags;
	const char *text, *old_name; /* the latter only of an unsure rename */
	int32_t tid, other_tid;
	uint32_t serial;
	uint8_t kind;
	bool text_is_cut;
};

struct thread {
	const char *last_sighted;
	unsigned last_stream;
	bool has_facts;
};

struct task_discovery {
	struct fact *facts;
	size_t n_facts, capacity;
	struct id_map threads;
	struct interner texts;
	unsigned stream;
	bool has_renames, overflowed, failed;
};

/* The events that tell a thread's name, and their fields that do. */
static const struct {
	const char *event, *tid, *name;
} sightings[] = {
	{ "sched_switch", "prev_pid", "prev_comm" },
	{ "sched_switch", "next_pid", "next_comm" },
	{ "sched_waking", "pid", "comm" },
	{ "sched_wakeup", "pid", "comm" },
	{ "sched_wakeup_new", "pid", "comm" },
	{ "sched_process_fork", "parent_pid", "parent_comm" },
	{ "task_rename", "pid", "oldcomm" },
};

struct task_discovery *task_discovery_new(void)
{
	return calloc(1, sizeof(struct task_discovery));
}

void task_discovery_free(struct task_discovery *discovery)
{
	if (!discovery)
		return;
	id_map_foreach(slot, &discovery->threads)
		free(slot->value);
	id_map_deinit(&discovery->threads);
	interner_deinit(&discovery->texts);
	free(discovery->facts);
	free(discovery);
}

void task_discovery_start_stream(struct task_discovery *discovery)
{
	discovery->stream++;
}

bool task_discovery_overflowed(const struct task_discovery *discovery)
{
	return discovery->overflowed;
}

/* NULL for the idle task, and when memory is out or the limit reached. */
static struct thread *add_thread(struct task_discovery *discovery, int64_t tid)
{
	if (tid <= 0 || tid > INT32_MAX)
		return NULL;
	struct thread *thread = id_map_get(&discovery->threads, (uint64_t)tid);
	if (thread)
		return thread;
	if (discovery->threads.n_used >= DISCOVERY_FACTS_MAX) {
		discovery->overflowed = true;
		return NULL;
	}

	thread = calloc(1, sizeof(*thread));
	if (thread && id_map_put(&discovery->threads, (uint64_t)tid, thread))
		return thread;
	free(thread);
	discovery->failed = true;
	return NULL;
}

/* Gives the kept copy of the text, or NULL. */
static const char *add_fact(struct task_discovery *discovery, struct fact fact)
{
	if (discovery->n_facts >= DISCOVERY_FACTS_MAX) {
		discovery->overflowed = true;
		return NULL;
	}
	fact.serial = (uint32_t)discovery->n_facts;
	fact.text = interner_text(&discovery->texts, fact.text);
	if (!fact.text ||
	    !array_reserve(discovery->facts, discovery->capacity, discovery->n_facts + 1)) {
		discovery->failed = true;
		return NULL;
	}
	discovery->facts[discovery->n_facts++] = fact;
	return fact.text;
}

void task_discovery_add_chunk(struct task_discovery *discovery, const struct chunk *chunk)
{
	for (size_t i = 0; i < chunk->n_tids; i++)
		add_thread(discovery, chunk->tids[i]);

	for (size_t i = 0; i < chunk->n_notes; i++) {
		const struct task_note *note = &chunk->notes[i];
		if (!add_thread(discovery, note->tid))
			continue;
		discovery->has_renames |= note->kind == TASK_NOTE_RENAME;
		const char *old_name =
			task_note_is_unsure(note)
				? interner_text(&discovery->texts, task_note_old_name(note))
				: NULL;
		add_fact(discovery, (struct fact){ .ts_ns = note->ts_ns,
						   .old_name = old_name,
						   .clone_flags = note->clone_flags,
						   .text = note->text,
						   .tid = note->tid,
						   .other_tid = note->other_tid,
						   .kind = (uint8_t)note->kind,
						   .text_is_cut = note->text_is_cut });
	}
}

static void add_sighting(struct task_discovery *discovery, uint64_t ts_ns, int64_t tid,
			 const struct value *value)
{
	struct thread *thread = add_thread(discovery, tid);
	if (!thread || value->kind != VALUE_TEXT || value->n == 0)
		return;

	char name[TASK_COMM_BYTES + 1] = { 0 };
	memcpy(name, value->data, MIN(value->n, TASK_COMM_BYTES));
	if (thread->last_sighted && thread->last_stream == discovery->stream &&
	    text_equal(thread->last_sighted, name))
		return;

	thread->last_stream = discovery->stream;
	thread->last_sighted = add_fact(discovery, (struct fact){ .kind = FACT_SIGHTING,
								  .ts_ns = ts_ns,
								  .tid = (int32_t)tid,
								  .text = name });
}

void task_discovery_add_event(struct task_discovery *discovery, const struct event *event)
{
	array_foreach(row, sightings) {
		if (!text_equal(row->event, event->type->name))
			continue;
		int tid = event_type_field(event->type, row->tid);
		int name = event_type_field(event->type, row->name);
		if (tid >= 0 && name >= 0)
			add_sighting(discovery, event->ts_ns, event->values[tid].i,
				     &event->values[name]);
	}
}

/* A task_rename is a sighting of the old name first, and a rename then. */
static int compare_facts(const void *left, const void *right)
{
	const struct fact *a = left, *b = right;
	if (a->ts_ns != b->ts_ns)
		return COMPARE(a->ts_ns, b->ts_ns);
	if ((a->kind == FACT_SIGHTING) != (b->kind == FACT_SIGHTING))
		return a->kind == FACT_SIGHTING ? -1 : 1;
	return COMPARE(a->serial, b->serial);
}

/* Each thread whose first fact is not its creation was there from the start. */
static int add_older_tasks(struct task_discovery *discovery, struct task_table *table)
{
	for (size_t i = 0; i < discovery->n_facts; i++) {
		const struct fact *fact = &discovery->facts[i];
		struct thread *thread = id_map_get(&discovery->threads, (uint64_t)fact->tid);
		if (!thread->has_facts && fact->kind != TASK_NOTE_NEW &&
		    !task_table_add(table, fact->tid, 0))
			return -ENOMEM;
		thread->has_facts = true;
	}
	return 0;
}

struct later_facts {
	const struct fact *first, *end;
};

static const char *later_name(int32_t tid, const struct task_note *note, void *userdata)
{
	const struct later_facts *later = userdata;
	for (const struct fact *fact = later->first; fact < later->end; fact++)
		if (fact->tid == tid &&
		    (fact->kind == FACT_SIGHTING || fact->kind == TASK_NOTE_EXIT))
			return fact->text;
	return NULL;
}

static int resolve_rename(const struct task_discovery *discovery, const struct fact *fact,
			  struct task_table *table, struct task_note *note)
{
	size_t n_left = discovery->n_facts - (size_t)(fact - discovery->facts);
	struct later_facts later = { fact + 1, fact + MIN(n_left, LOOK_AHEAD_FACTS) };
	text_copy(note->text + TASK_NOTE_OLD_NAME_AT, TASK_COMM_BYTES + 1, fact->old_name);
	if (renames_resolve(table, note, later_name, &later))
		return 0;
	return renames_give_up(table, note, later_name, &later);
}

static int apply_fact(const struct task_discovery *discovery, const struct fact *fact,
		      struct task_table *table)
{
	if (fact->kind != FACT_SIGHTING) {
		struct task_note note = { .ts_ns = fact->ts_ns,
					  .clone_flags = fact->clone_flags,
					  .kind = fact->kind,
					  .tid = fact->tid,
					  .other_tid = fact->other_tid,
					  .text_is_cut = fact->text_is_cut };
		text_copy(note.text, sizeof(note.text), fact->text);
		int r = fact->old_name ? resolve_rename(discovery, fact, table, &note) : 0;
		return r < 0 ? r : task_table_apply(table, &note);
	}

	struct task *task = task_table_find(table, fact->tid, fact->ts_ns);
	if (task && task->names.n_labels == 0)
		return task_table_set_name(table, task, task->start_ns, fact->text);
	/* Renames are exact, whereas another CPU may still see the old name just after one. */
	if (task && (!discovery->has_renames || !task_history_at(&task->names, fact->ts_ns)))
		return task_table_set_name(table, task, fact->ts_ns, fact->text);
	return 0;
}

static int apply_saved_names(const struct task_discovery *discovery, const char *text,
			     struct task_table *table)
{
	for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
		char line[64], *name = line;
		snprintf(line, sizeof(line), "%.*s", (int)MIN(end - text, 63), text);
		uint64_t tid;
		if (!text_to_uint(strsep(&name, " "), INT32_MAX, &tid) || !name ||
		    text_equal(name, "<...>") || !id_map_get(&discovery->threads, tid))
			continue;

		struct task *task = task_table_find(table, (int32_t)tid, UINT64_MAX)
					    ?: task_table_add(table, (int32_t)tid, 0);
		if (!task || (task->names.n_labels == 0 &&
			      task_table_set_name(table, task, task->start_ns, name) < 0))
			return -ENOMEM;
	}
	return 0;
}

struct packet_target {
	uint64_t start_ns;
	struct buffer *out;
};

static bool put_task(struct task *task, void *userdata)
{
	const struct packet_target *target = userdata;
	task_put_packets(task, target->start_ns, target->out);
	return true;
}

int task_discovery_put_packets(struct task_discovery *discovery, const char *saved_cmdlines,
			       uint64_t start_ns, struct buffer *out, struct error *err)
{
	if (discovery->n_facts > 0)
		qsort(discovery->facts, discovery->n_facts, sizeof(*discovery->facts),
		      compare_facts);

	_cleanup_(task_table_freep) struct task_table *table = task_table_new();
	int r = table && !discovery->failed ? add_older_tasks(discovery, table) : -ENOMEM;
	for (size_t i = 0; i < discovery->n_facts && r >= 0; i++)
		r = apply_fact(discovery, &discovery->facts[i], table);
	if (r >= 0)
		r = apply_saved_names(discovery, saved_cmdlines, table);
	if (r < 0)
		return error_set(err, r, "listing the threads");

	task_table_visit(table, put_task, &(struct packet_target){ start_ns, out });
	return out->failed ? error_no_memory(err) : 0;
}
