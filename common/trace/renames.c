#include "common/trace/renames.h"

#include "common/base/text.h"

struct search {
	struct task_table *table;
	const struct task_note *note;
	const struct task *writer;
	later_name_fn *later_name;
	void *userdata;

	size_t n_threads; /* of the writer's process */
	/* Of those with the old name: who got the new one, another, or one that is unknown. */
	struct task *named, *changed, *unseen;
	size_t n_changed, n_unseen;
	int result;
};

static bool is_in_process(const struct search *search, const struct task *task)
{
	uint64_t ts_ns = search->note->ts_ns;
	return task == search->writer ||
	       (task->pid == search->writer->pid && task->start_ns <= ts_ns &&
		(!task->end_ns || task->end_ns > ts_ns));
}

static bool may_have_old_name(const struct search *search, const struct task *task)
{
	const char *name = task_history_at(&task->names, search->note->ts_ns);
	return !name || text_equal(name, task_note_old_name(search->note));
}

static bool weigh(struct task *task, void *userdata)
{
	struct search *search = userdata;
	if (!is_in_process(search, task))
		return true;
	search->n_threads++;
	if (!may_have_old_name(search, task))
		return true;

	const char *later = search->later_name(task->tid, search->note, search->userdata);
	if (!later) {
		search->unseen = task;
		search->n_unseen++;
	} else if (text_equal(later, search->note->text)) {
		/* Threads that all get one name get it in the order of their creation. */
		if (!search->named || task->start_ns < search->named->start_ns)
			search->named = task;
	} else if (!text_equal(later, task_note_old_name(search->note))) {
		search->changed = task;
		search->n_changed++;
	}
	return true;
}

static bool forget_name(struct task *task, void *userdata)
{
	struct search *search = userdata;
	if (!is_in_process(search, task) || !may_have_old_name(search, task))
		return true;
	const char *later = search->later_name(task->tid, search->note, search->userdata);
	if ((!later || !text_equal(later, task_note_old_name(search->note))) &&
	    task_table_set_name(search->table, task, search->note->ts_ns, "") < 0)
		search->result = -ENOMEM;
	return true;
}

bool renames_resolve(struct task_table *table, struct task_note *note, later_name_fn *later_name,
		     void *userdata)
{
	struct search search = { table, note, task_table_find(table, note->tid, note->ts_ns),
				 later_name, userdata };
	if (!search.writer)
		return true;

	/* Most threads name themselves, which needs no search. */
	const char *later = may_have_old_name(&search, search.writer)
				    ? later_name(note->tid, note, userdata)
				    : NULL;
	if (later && text_equal(later, note->text))
		return true;

	task_table_visit(table, weigh, &search);
	const struct task *renamed = search.n_threads == 1 ? search.writer : search.named;
	if (!renamed && search.n_changed + search.n_unseen == 1)
		renamed = search.changed ?: search.unseen;
	if (renamed)
		note->tid = renamed->tid;
	return renamed;
}

int renames_give_up(struct task_table *table, struct task_note *note, later_name_fn *later_name,
		    void *userdata)
{
	struct search search = { table, note, task_table_find(table, note->tid, note->ts_ns),
				 later_name, userdata };
	if (search.writer)
		task_table_visit(table, forget_name, &search);
	note->tid = 0;
	return search.result;
}
