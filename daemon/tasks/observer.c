#include "daemon/tasks/observer.h"

#include "common/base/text.h"

/* A younger process may well have been renamed by exec since the event that mentions it. */
#define YOUNG_NS (2 * NS_PER_S)

static bool is_same_life(const struct task *task, const struct sighting *seen)
{
	return task && (seen->parts & SEEN_STAT) &&
	       proc_stat_is_of_life(&seen->stat, task->start_ns);
}

static bool label_is(const struct task_history *history, const char *text)
{
	const char *latest = task_history_at(history, UINT64_MAX);
	return latest && text_equal(latest, text);
}

static void take_cmdline(struct task *task, const struct sighting *seen)
{
	char *copy = seen->cmdline ? malloc(seen->cmdline_bytes + 1) : NULL;
	if (!copy)
		return;
	free(task->cmdline);
	task->cmdline = memcpy(copy, seen->cmdline, seen->cmdline_bytes + 1);
	task->cmdline_bytes = seen->cmdline_bytes;
}

/* What the sighting lacks stays unknown, which every reader allows for. */
static void take_details(struct task_table *table, struct task *task, const struct sighting *seen,
			 uint64_t cgroup_since_ns)
{
	if (!(seen->parts & SEEN_STATUS))
		return;
	task->pid = seen->status.pid;
	task->ns_tid = seen->status.ns_tid;
	task->ns_pid = seen->status.ns_pid;
	task->uid = seen->status.uid;
	task->changed = ~0U;

	if (seen->parts & SEEN_CGROUP)
		task->inspected =
			!seen->cgroup || label_is(&task->cgroups, seen->cgroup) ||
			task_table_set_cgroup(table, task, cgroup_since_ns, seen->cgroup) == 0;
	take_cmdline(task, seen);
}

void observe_details(struct task_table *table, struct task *task, const struct sighting *seen)
{
	if (!is_same_life(task, seen))
		return;

	/*
	 * CLONE_INTO_CGROUP has no event: a task that was never seen to move was born where it is.
	 */
	bool born_there = !task->inspected && task->cgroups.n_labels <= 1;
	task->is_kthread = seen->stat.is_kthread;
	take_details(table, task, seen, born_there ? task->start_ns : seen->read_ns);
}

static struct task *add_task(struct task_table *table, int32_t tid, const struct sighting *seen,
			     const struct observation *how)
{
	const struct proc_stat *stat = &seen->stat;
	struct task *task = task_table_add(table, tid, stat->start_ns);
	if (!task)
		return NULL;

	bool unsure =
		how->since_ns && !stat->is_kthread && stat->start_ns + YOUNG_NS > seen->read_ns;
	uint64_t since_ns = unsure ? seen->read_ns : MAX(how->since_ns, stat->start_ns);
	task->ppid = stat->ppid;
	task->is_kthread = stat->is_kthread;
	task->sighted_ns = seen->read_ns;
	if (task_table_set_name(table, task, since_ns, stat->comm) == 0)
		take_details(table, task, seen, since_ns);
	return task;
}

void observe_no_name(struct task_table *table, struct task *task, uint64_t vouched_ns)
{
	struct task_history *names = &task->names;
	if (names->n_labels == 0)
		return;
	struct task_label *last = &names->labels[names->n_labels - 1];
	if (task_table_set_name(table, task, MAX(vouched_ns, last->since_ns + 1), "") < 0)
		names->n_labels = 0;
}

struct task *observe_task(struct task_table *table, int32_t tid, const struct sighting *seen,
			  const struct observation *how)
{
	if (!(seen->parts & SEEN_STAT) || seen->stat.start_ns > how->born_by_ns)
		return NULL;

	struct task *task = task_table_find(table, tid, UINT64_MAX);
	if (!is_same_life(task, seen))
		return add_task(table, tid, seen, how);
	if (label_is(&task->names, seen->stat.comm))
		return task;

	/* It was renamed unseen, at some time since we last knew. */
	observe_no_name(table, task, how->vouched_ns);
	if (task_table_set_name(table, task, seen->read_ns, seen->stat.comm) == 0)
		take_details(table, task, seen, seen->read_ns);
	return task;
}
