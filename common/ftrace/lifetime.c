#include "common/ftrace/lifetime.h"

#include "common/base/text.h"
#include "common/containers/cgroup_path.h"

static const struct lifetime_event {
	const char *full_name;
	const char *text_field;
} lifetime_events[] = {
	[TASK_NOTE_NEW] = { "task/task_newtask", "comm" },
	[TASK_NOTE_RENAME] = { "task/task_rename", "newcomm" },
	[TASK_NOTE_EXEC] = { "sched/sched_process_exec", NULL },
	[TASK_NOTE_EXIT] = { "sched/sched_process_exit", "comm" },
	[TASK_NOTE_FREE] = { "sched/sched_process_free", NULL },
	[TASK_NOTE_CGROUP] = { "cgroup/cgroup_attach_task", "dst_path" },
};

static bool group_names_threads(const char *group)
{
	static const char *const groups[] = { "sched", "task", "cgroup", "oom", "signal" };
	array_foreach(name, groups)
		if (text_equal(group, *name))
			return true;
	return false;
}

void lifetime_classify(struct catalog_entry *entry)
{
	const struct event_type *type = &entry->type;
	if (!group_names_threads(type->group))
		return;

	for (size_t kind = TASK_NOTE_NEW; kind < ARRAY_SIZE(lifetime_events); kind++)
		if (text_equal(type->full_name, lifetime_events[kind].full_name))
			entry->note_kind = (uint32_t)kind;

	for (size_t i = 0; i < type->n_fields && entry->n_thread_fields < THREAD_FIELDS_MAX; i++) {
		const struct event_field *field = &type->fields[i];
		if (field->kind <= VALUE_UINT &&
		    (text_equal(field->name, "pid") || text_ends_with(field->name, "_pid")))
			entry->thread_fields[entry->n_thread_fields++] = (uint16_t)i;
	}
}

static uint64_t number_or(const struct event *event, const char *name, uint64_t otherwise)
{
	int at = event_type_field(event->type, name);
	return at >= 0 && event->values[at].kind <= VALUE_UINT ? event->values[at].u : otherwise;
}

static bool copy_text(const struct event *event, const char *name, struct task_note *note)
{
	int at = event_type_field(event->type, name);
	if (at < 0 || event->values[at].kind != VALUE_TEXT)
		return false;

	const struct value *text = &event->values[at];
	note->text_is_cut = text->n >= sizeof(note->text);
	memcpy(note->text, text->data, MIN(text->n, sizeof(note->text) - 1));
	return true;
}

static void mark_unsure(const struct event *event, struct task_note *note)
{
	int at = event_type_field(event->type, "oldcomm");
	if (at < 0 || event->values[at].kind != VALUE_TEXT)
		return;
	note->other_tid = note->tid;
	memcpy(note->text + TASK_NOTE_OLD_NAME_AT, event->values[at].data,
	       MIN(event->values[at].n, TASK_COMM_BYTES));
}

bool lifetime_note(const struct event *event, struct task_note *ret)
{
	uint32_t kind = catalog_entry_of(event->type)->note_kind;
	/* Some kernels give task_rename no pid. */
	uint64_t tid = number_or(event, "pid", kind == TASK_NOTE_RENAME ? (uint64_t)event->tid : 0);
	*ret = (struct task_note){ .ts_ns = event->ts_ns, .kind = kind, .tid = (int32_t)tid };

	if (kind == TASK_NOTE_NEW) {
		ret->other_tid = event->tid;
		ret->clone_flags = number_or(event, "clone_flags", 0);
	} else if (kind == TASK_NOTE_EXEC) {
		ret->other_tid = (int32_t)number_or(event, "old_pid", tid);
	} else if (kind == TASK_NOTE_RENAME && event_type_field(event->type, "pid") < 0) {
		mark_unsure(event, ret);
	}

	const char *text_field = lifetime_events[kind].text_field;
	if (ret->tid <= 0 || (text_field && !copy_text(event, text_field, ret)))
		return false;
	/* The hierarchies of cgroup v1 agree only on containers. */
	return kind != TASK_NOTE_CGROUP || number_or(event, "dst_root", 0) == 0 ||
	       cgroup_path_is_in_container(ret->text);
}
