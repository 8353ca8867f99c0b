#include "common/trace/perfetto_tasks.h"

#include <linux/sched.h>

#include "common/base/text.h"
#include "common/base/wire.h"
#include "protos/perfetto.pb-c.h"

/* A note, or with kind 0 what /proc said at that time: the text is then the name, if known. */
struct task_fact {
	struct task_note note;
	size_t order;
	int32_t pid, ppid, ns_pid;
	uint32_t uid;
	bool is_kthread;
	char program[TASK_COMM_BYTES]; /* from the command line */
};

void perfetto_tasks_deinit(struct perfetto_tasks *tasks)
{
	free(tasks->facts);
	id_map_deinit(&tasks->mentioned);
	*tasks = (struct perfetto_tasks){ 0 };
}

static void add_fact(struct perfetto_tasks *tasks, struct task_fact *fact)
{
	fact->order = tasks->n_facts;
	if (tasks->n_facts < PERFETTO_TASK_FACTS_MAX &&
	    array_reserve(tasks->facts, tasks->capacity, tasks->n_facts + 1))
		tasks->facts[tasks->n_facts++] = *fact;
	else
		tasks->failed = true;
}

void perfetto_tasks_add_chunk(struct perfetto_tasks *tasks, const struct chunk *chunk)
{
	for (size_t i = 0; i < chunk->n_notes; i++)
		add_fact(tasks, &(struct task_fact){ .note = chunk->notes[i] });
	for (size_t i = 0; i < chunk->n_tids && !tasks->failed; i++)
		tasks->failed = tasks->mentioned.n_used >= PERFETTO_TASK_FACTS_MAX ||
				!id_map_put(&tasks->mentioned, (uint32_t)chunk->tids[i], tasks);
}

/* A kernel thread's name may have a slash, but does not begin as a path does. */
static const char *program_name(const char *first_argument)
{
	const char *slash = strrchr(first_argument, '/');
	return slash && strchr("/.", *first_argument) ? slash + 1 : first_argument;
}

void perfetto_tasks_add_tree(struct perfetto_tasks *tasks, uint64_t ts_ns, struct reader bytes)
{
	_cleanup_message_ Perfetto__ProcessTree *tree =
		perfetto__process_tree__unpack(NULL, reader_left(&bytes), bytes.at);
	for (size_t i = 0; tree && i < tree->n_processes; i++) {
		const Perfetto__ProcessTree__Process *process = tree->processes[i];
		struct task_fact fact = {
			.note = { .ts_ns = ts_ns, .tid = process->pid },
			.pid = process->pid,
			.ppid = process->ppid,
			.ns_pid = process->n_nspid ? process->nspid[process->n_nspid - 1] : 0,
			.uid = process->has_uid ? (uint32_t)process->uid : TASK_UID_UNKNOWN,
			.is_kthread = process->is_kthread,
		};
		if (process->cmdline_is_comm && process->n_cmdline)
			text_copy(fact.note.text, TASK_COMM_BYTES, process->cmdline[0]);
		else if (process->n_cmdline)
			text_copy(fact.program, TASK_COMM_BYTES, program_name(process->cmdline[0]));
		add_fact(tasks, &fact);
	}
	for (size_t i = 0; tree && i < tree->n_threads; i++) {
		const Perfetto__ProcessTree__Thread *thread = tree->threads[i];
		struct task_fact fact = {
			.note = { .ts_ns = ts_ns, .tid = thread->tid },
			.pid = thread->tgid,
			.uid = TASK_UID_UNKNOWN,
		};
		text_copy(fact.note.text, TASK_COMM_BYTES, thread->name ? thread->name : "");
		add_fact(tasks, &fact);
	}
}

static int compare_facts(const void *a, const void *b)
{
	const struct task_fact *x = a, *y = b;
	return x->note.ts_ns != y->note.ts_ns ? COMPARE(x->note.ts_ns, y->note.ts_ns)
					      : COMPARE(x->order, y->order);
}

static int apply_fact(struct task_table *table, struct task_fact *fact)
{
	struct task_note *note = &fact->note;
	if (note->kind || note->tid <= 0)
		return task_table_apply(table, note);

	struct task *task = task_table_find(table, note->tid, note->ts_ns);
	if (!task)
		task = task_table_add(table, note->tid, 0);
	if (!task)
		return -ENOMEM;
	task->pid = fact->pid;
	task->ppid = fact->ppid ? fact->ppid : task->ppid;
	task->ns_pid = fact->ns_pid ? fact->ns_pid : task->ns_pid;
	task->uid = fact->uid != TASK_UID_UNKNOWN ? fact->uid : task->uid;
	task->is_kthread |= fact->is_kthread;

	/* /proc adds a worker's last queue to its name; events do not. */
	if (text_after(note->text, "kworker/") && !text_after(note->text, "kworker/R"))
		note->text[strcspn(note->text, "-+")] = '\0';
	if (!note->text[0])
		return 0;
	return task_table_set_name(table, task, task->names.n_labels ? note->ts_ns : task->start_ns,
				   note->text);
}

/* The recorder may look a thread's creator up only after the thread has come and gone. */
static void find_process(struct task_table *table, const struct task_note *note)
{
	if (note->kind != TASK_NOTE_NEW || !(note->clone_flags & CLONE_THREAD))
		return;
	struct task *task = task_table_find(table, note->tid, note->ts_ns);
	const struct task *creator = task_table_find(table, note->other_tid, note->ts_ns);
	if (task && creator && !task->pid)
		task->pid = creator->pid;
}

static int name_after_program(struct task_table *table, const struct task_fact *fact)
{
	struct task *task = task_table_find(table, fact->note.tid, fact->note.ts_ns);
	if (!task || task->names.n_labels > 0 || !fact->program[0])
		return 0;
	return task_table_set_name(table, task, task->start_ns, fact->program);
}

static bool put_task(struct task *task, void *out)
{
	task_put_packets(task, 0, out);
	return true;
}

int perfetto_tasks_put_packets(struct perfetto_tasks *tasks, bool events_name, struct buffer *out,
			       struct error *err)
{
	_cleanup_(task_table_freep) struct task_table *table = task_table_new();
	if (!table || tasks->failed)
		return error_say(err, -ENOMEM, "out of memory, or more than %d facts about tasks",
				 PERFETTO_TASK_FACTS_MAX);
	if (tasks->n_facts)
		qsort(tasks->facts, tasks->n_facts, sizeof(*tasks->facts), compare_facts);
	for (size_t i = 0; i < tasks->n_facts; i++)
		if (apply_fact(table, &tasks->facts[i]) < 0)
			return error_no_memory(err);
	for (size_t i = 0; i < tasks->n_facts; i++) {
		const struct task_fact *fact = &tasks->facts[i];
		find_process(table, &fact->note);
		if (!(events_name && id_map_get(&tasks->mentioned, (uint32_t)fact->note.tid)) &&
		    name_after_program(table, fact) < 0)
			return error_no_memory(err);
	}

	task_table_visit(table, put_task, out);
	return out->failed ? error_no_memory(err) : 0;
}
