#include "common/trace/task_table.h"

#include <linux/sched.h>

#include "common/base/interner.h"
#include "common/base/search.h"
#include "common/base/text.h"

struct task_table {
	struct id_map newest; /* tid to its latest life */
	struct interner texts;
	size_t n_tasks;
	cgroup_namer *namer;
	void *namer_userdata;
};

static void task_free(struct task *task)
{
	free(task->names.labels);
	free(task->cgroups.labels);
	free(task->cmdline);
	free(task);
}

#define task_foreach(task, table) \
	id_map_foreach(slot_, &(table)->newest) \
		for (struct task *task = slot_->value; task; task = task->earlier)

struct task_table *task_table_new(void)
{
	return calloc(1, sizeof(struct task_table));
}

void task_table_free(struct task_table *table)
{
	if (!table)
		return;
	id_map_foreach(slot, &table->newest) {
		for (struct task *task = slot->value, *earlier; task; task = earlier) {
			earlier = task->earlier;
			task_free(task);
		}
	}
	id_map_deinit(&table->newest);
	interner_deinit(&table->texts);
	free(table);
}

size_t task_table_count(const struct task_table *table)
{
	return table->n_tasks;
}

struct task *task_table_find(const struct task_table *table, int32_t tid, uint64_t ts_ns)
{
	struct task *task = id_map_get(&table->newest, (uint32_t)tid);
	while (task && task->start_ns > ts_ns)
		task = task->earlier;
	return task;
}

static void task_end(struct task *task, uint64_t ts_ns)
{
	if (task->end_ns)
		return;
	task->end_ns = ts_ns;
	task->changed = ~0U;
}

struct task *task_table_add(struct task_table *table, int32_t tid, uint64_t start_ns)
{
	struct task *later = NULL, *earlier = id_map_get(&table->newest, (uint32_t)tid);
	for (size_t n = 0; earlier && earlier->start_ns > start_ns; earlier = earlier->earlier) {
		if (++n > TASK_LATER_LIVES_MAX)
			return NULL;
		later = earlier;
	}
	if (earlier && earlier->start_ns == start_ns)
		return earlier;

	struct task *task = table->n_tasks < TASKS_MAX ? malloc(sizeof(*task)) : NULL;
	if (!task)
		return NULL;
	*task = (struct task){
		.tid = tid,
		.uid = TASK_UID_UNKNOWN,
		.start_ns = start_ns,
		.end_ns = later ? later->start_ns : 0,
		.changed = ~0U,
		.earlier = earlier,
	};
	if (later) {
		later->earlier = task;
	} else if (!id_map_put(&table->newest, (uint32_t)tid, task)) {
		free(task);
		return NULL;
	}
	if (earlier)
		task_end(earlier, start_ns);
	table->n_tasks++;
	return task;
}

size_t task_history_count_until(const struct task_history *history, uint64_t ts_ns)
{
	return count_leading(i, history->n_labels, history->labels[i].since_ns <= ts_ns);
}

const char *task_history_at(const struct task_history *history, uint64_t ts_ns)
{
	size_t n = task_history_count_until(history, ts_ns);
	return n && history->labels[n - 1].text[0] ? history->labels[n - 1].text : NULL;
}

struct task_label task_cgroup_label_at(const struct task *task, uint64_t ts_ns)
{
	size_t n = task ? task_history_count_until(&task->cgroups, ts_ns) : 0;
	return n && task->cgroups.labels[n - 1].text[0] ? task->cgroups.labels[n - 1]
							: (struct task_label){ 0 };
}

const char *task_cgroup_at(const struct task *task, uint64_t ts_ns)
{
	return task_cgroup_label_at(task, ts_ns).text;
}

struct cgroup_names task_names_at(const struct task *task, uint64_t ts_ns,
				  struct cgroup_names_storage *storage)
{
	struct task_label label = task_cgroup_label_at(task, ts_ns);
	return cgroup_names_of(label.text, label.container, storage);
}

static void history_drop_oldest(struct task_history *history, size_t n)
{
	if (n == 0)
		return;
	history->n_labels -= n;
	memmove(history->labels, history->labels + n, history->n_labels * sizeof(*history->labels));
}

/* A container keeps the name that it was first known by. */
static int name_label(struct task_table *table, struct task *task, struct task_label *label,
		      const char *container)
{
	if (!container || container_packed_has_name(label->container) ||
	    text_equal(label->container ?: "", container))
		return 0;
	container = interner_text(&table->texts, container);
	if (!container)
		return -ENOMEM;
	label->container = container;
	task->changed = ~0U;
	return 0;
}

int task_table_set_label(struct task_table *table, struct task *task, struct task_history *history,
			 struct task_label label, size_t max_labels)
{
	size_t at = task_history_count_until(history, label.since_ns);
	if (at > 0 && text_equal(history->labels[at - 1].text, label.text))
		return name_label(table, task, &history->labels[at - 1], label.container);
	const char *container = take_ptr(label.container);
	label.text = interner_text(&table->texts, label.text);
	if (!label.text || name_label(table, task, &label, container) < 0)
		return -ENOMEM;

	task->changed = ~0U;
	if (at > 0 && history->labels[at - 1].since_ns == label.since_ns) {
		history->labels[at - 1] = label;
		return 0;
	}

	struct task_label *labels =
		reallocarray(history->labels, history->n_labels + 1, sizeof(label));
	if (!labels)
		return -ENOMEM;
	memmove(labels + at + 1, labels + at, (history->n_labels - at) * sizeof(label));
	labels[at] = label;
	history->labels = labels;
	if (++history->n_labels > max_labels)
		history_drop_oldest(history, max_labels / 4);
	return 0;
}

int task_table_set_name(struct task_table *table, struct task *task, uint64_t since_ns,
			const char *name)
{
	return task_table_set_label(table, task, &task->names,
				    (struct task_label){ since_ns, name }, TASK_LABELS_MAX);
}

static const char *ask_namer(const struct task_table *table, const char *path)
{
	return table->namer ? table->namer(path, table->namer_userdata) : NULL;
}

int task_table_set_cgroup(struct task_table *table, struct task *task, uint64_t since_ns,
			  const char *path)
{
	struct task_label label = { since_ns, path, ask_namer(table, path) };
	return task_table_set_label(table, task, &task->cgroups, label, TASK_LABELS_MAX);
}

void task_table_set_namer(struct task_table *table, cgroup_namer *namer, void *userdata)
{
	table->namer = namer;
	table->namer_userdata = userdata;
}

void task_table_name_containers(struct task_table *table, uint64_t since_ns)
{
	task_foreach(task, table)
	{
		if (task->end_ns && task->end_ns < since_ns)
			continue;
		size_t first = task_history_count_until(&task->cgroups, since_ns);
		for (size_t i = first ? first - 1 : 0; i < task->cgroups.n_labels; i++) {
			struct task_label *label = &task->cgroups.labels[i];
			if (!container_packed_has_name(label->container))
				name_label(table, task, label, ask_namer(table, label->text));
		}
	}
}

static int inherit(struct task_table *table, struct task *task, const struct task *creator,
		   const struct task_note *note)
{
	bool is_thread = note->clone_flags & CLONE_THREAD;
	if (is_thread) {
		task->pid = creator->pid;
		task->ns_pid = creator->ns_pid;
	}
	task->ppid = is_thread || note->clone_flags & CLONE_PARENT ? creator->ppid : creator->pid;
	task->uid = creator->uid;
	task->is_kthread = creator->is_kthread;

	struct task_label cgroup = task_cgroup_label_at(creator, note->ts_ns);
	if (!cgroup.text || note->clone_flags & CLONE_INTO_CGROUP)
		return 0;
	cgroup.since_ns = task->start_ns;
	return task_table_set_label(table, task, &task->cgroups, cgroup, TASK_LABELS_MAX);
}

static int apply_new(struct task_table *table, const struct task_note *note)
{
	struct task *task = task_table_find(table, note->tid, note->ts_ns);
	if (!task || task->end_ns || note->ts_ns - task->start_ns > TASK_START_SLACK_NS)
		task = task_table_add(table, note->tid, note->ts_ns);
	if (!task)
		return -ENOMEM;

	task->changed = ~0U;
	if (!(note->clone_flags & CLONE_THREAD))
		task->pid = note->tid;
	if (note->clone_flags & CLONE_NEWPID)
		task->ns_pid = task->ns_tid = 1;

	const struct task *creator = task_table_find(table, note->other_tid, note->ts_ns);
	int r = creator && !task->inspected ? inherit(table, task, creator, note) : 0;
	return r < 0 ? r : task_table_set_name(table, task, task->start_ns, note->text);
}

/* A thread that execs takes over the id of its process, whose first thread has just exited. */
static void apply_exec(struct task_table *table, struct task *task, const struct task_note *note)
{
	if (note->other_tid > 0 && note->other_tid != note->tid) {
		struct task *thread = task_table_find(table, note->other_tid, note->ts_ns);
		if (thread)
			task_end(thread, note->ts_ns);
		task->end_ns = 0;
	}
	free(take_ptr(task->cmdline));
	task->cmdline_bytes = 0;
	task->pid = task->tid;
	task->is_kthread = false;
	task->inspected = false;
	task->changed = ~0U;
}

/* Freeing waits for a grace period, by when the id may have been given out again. */
static void apply_free(struct task *task, uint64_t ts_ns)
{
	if (!task->end_ns && task->earlier && !task->earlier->freed)
		task = task->earlier;
	task_end(task, ts_ns);
	task->freed = true;
}

/* The kernel reports a process that moves by its first thread alone. */
static int apply_cgroup(struct task_table *table, struct task *moved, const struct task_note *note)
{
	if (note->text_is_cut)
		moved->inspected = false;
	int r = task_table_set_cgroup(table, moved, note->ts_ns, note->text);
	if (r < 0 || moved->pid != moved->tid)
		return r;

	id_map_foreach(slot, &table->newest) {
		struct task *task = slot->value;
		if (task->pid == moved->tid && !task->end_ns && task->start_ns <= note->ts_ns)
			r = task_table_set_cgroup(table, task, note->ts_ns, note->text);
		if (r < 0)
			return r;
	}
	return 0;
}

int task_table_apply(struct task_table *table, const struct task_note *note)
{
	if (note->tid <= 0)
		return 0;
	if (note->kind == TASK_NOTE_NEW)
		return apply_new(table, note);

	struct task *task = task_table_find(table, note->tid, note->ts_ns);
	if (!task)
		task = task_table_add(table, note->tid, 0);
	else if (task->freed && note->ts_ns > task->end_ns && note->kind != TASK_NOTE_FREE)
		task = task_table_add(table, note->tid, note->ts_ns); /* we missed its creation */
	if (!task)
		return -ENOMEM;

	switch (note->kind) {
	case TASK_NOTE_RENAME:
		return task_table_set_name(table, task, note->ts_ns, note->text);
	case TASK_NOTE_EXEC:
		apply_exec(table, task, note);
		return 0;
	case TASK_NOTE_EXIT:
		task_end(task, note->ts_ns);
		/* Had it been renamed on the way, a note would have said so. */
		return task_table_set_name(table, task,
					   task->names.n_labels ? note->ts_ns : task->start_ns,
					   note->text);
	case TASK_NOTE_FREE:
		apply_free(task, note->ts_ns);
		return 0;
	case TASK_NOTE_CGROUP:
		return apply_cgroup(table, task, note);
	default:
		return 0;
	}
}

void task_table_visit(struct task_table *table, bool (*visit)(struct task *task, void *userdata),
		      void *userdata)
{
	/* The last lives of ids that are to go: the map cannot shrink while we walk it. */
	struct task *last_lives = NULL;

	id_map_foreach(slot, &table->newest) {
		struct task *later = NULL;
		for (struct task *task = slot->value, *earlier; task; task = earlier) {
			bool keep = visit(task, userdata);
			earlier = task->earlier;
			if (keep) {
				later = task;
				continue;
			}
			table->n_tasks--;
			if (!later && !earlier) {
				task->next_to_go = last_lives;
				last_lives = task;
				continue;
			}
			if (later)
				later->earlier = earlier;
			else
				slot->value = earlier;
			task_free(task);
		}
	}

	for (struct task *task = last_lives, *next; task; task = next) {
		next = task->next_to_go;
		id_map_remove(&table->newest, (uint32_t)task->tid);
		task_free(task);
	}
}

static void history_forget(struct task_history *history, uint64_t ts_ns)
{
	size_t n = task_history_count_until(history, ts_ns);
	history_drop_oldest(history, n ? n - 1 : 0);
}

static bool copy_text(const char **text, struct interner *to, bool move)
{
	const char *copy = interner_text(to, *text);
	if (copy && move)
		*text = copy;
	return copy;
}

static bool history_copy_texts(struct task_history *history, struct interner *to, bool move)
{
	for (size_t i = 0; i < history->n_labels; i++) {
		struct task_label *label = &history->labels[i];
		if (!copy_text(&label->text, to, move) ||
		    (label->container && !copy_text(&label->container, to, move)))
			return false;
	}
	return true;
}

static bool copy_texts(struct task_table *table, struct interner *to, bool move)
{
	task_foreach(task, table) if (!history_copy_texts(&task->names, to, move) ||
				      !history_copy_texts(&task->cgroups, to, move)) return false;
	return true;
}

void task_table_forget(struct task_table *table, uint64_t ts_ns)
{
	task_foreach(task, table)
	{
		history_forget(&task->names, ts_ns);
		history_forget(&task->cgroups, ts_ns);
	}

	/* Only the first pass allocates, so the second cannot stop half way. */
	struct interner used = { 0 };
	if (copy_texts(table, &used, false) && used.n_items < table->texts.n_items &&
	    copy_texts(table, &used, true)) {
		interner_deinit(&table->texts);
		table->texts = used;
	} else {
		interner_deinit(&used);
	}
}
