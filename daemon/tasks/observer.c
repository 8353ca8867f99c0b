#include "daemon/tasks/observer.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/tasks/proc.h"

/* /proc's start time is rounded down, and task_newtask comes a little after it. */
#define START_SLACK_NS NS_PER_S
/* A younger process may well have been renamed by exec since the event that mentions it. */
#define YOUNG_NS (2 * NS_PER_S)

static bool is_same_life(const struct task *task, const struct proc_stat *stat)
{
	return task && stat->start_ns <= task->start_ns &&
	       task->start_ns < stat->start_ns + START_SLACK_NS;
}

static bool label_is(const struct task_history *history, const char *text)
{
	const char *latest = task_history_at(history, UINT64_MAX);
	return latest && text_equal(latest, text);
}

static void read_cmdline(struct task *task)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	if (task->tid != task->pid || proc_read_cmdline(task->tid, &text) < 0 || text.size == 0)
		return;
	buffer_text(&text);
	free(task->cmdline);
	task->cmdline_bytes = text.size;
	task->cmdline = (char *)take_ptr(text.data);
}

/* A failure here leaves a detail unknown, which every reader allows for. */
static void read_details(struct task_table *table, struct task *task, uint64_t cgroup_since_ns,
			 bool with_cmdline)
{
	struct proc_status status;
	if (proc_read_status(task->tid, &status) < 0)
		return;
	task->pid = status.pid;
	task->ns_tid = status.ns_tid;
	task->ns_pid = status.ns_pid;
	task->uid = status.uid;
	task->changed = ~0U;

	_cleanup_buffer_ struct buffer path = { 0 };
	task->inspected =
		proc_read_cgroup(task->tid, &path) < 0 ||
		label_is(&task->cgroups, buffer_text(&path)) ||
		task_table_set_cgroup(table, task, cgroup_since_ns, buffer_text(&path)) == 0;
	if (with_cmdline)
		read_cmdline(task);
}

void observe_details(struct task_table *table, struct task *task, bool with_cmdline)
{
	struct proc_stat stat;
	if (proc_read_stat(task->tid, &stat) < 0 || !is_same_life(task, &stat))
		return;

	/*
	 * CLONE_INTO_CGROUP has no event: a task that was never seen to move was born where it is.
	 */
	bool born_there = !task->inspected && task->cgroups.n_labels <= 1;
	task->is_kthread = stat.is_kthread;
	read_details(table, task, born_there ? task->start_ns : clock_boot_ns(), with_cmdline);
}

static struct task *add_task(struct task_table *table, int32_t tid, const struct proc_stat *stat,
			     const struct observation *how)
{
	struct task *task = task_table_add(table, tid, stat->start_ns);
	if (!task)
		return NULL;

	uint64_t now_ns = clock_boot_ns();
	bool unsure = how->since_ns && !stat->is_kthread && stat->start_ns + YOUNG_NS > now_ns;
	uint64_t since_ns = unsure ? now_ns : MAX(how->since_ns, stat->start_ns);
	task->ppid = stat->ppid;
	task->is_kthread = stat->is_kthread;
	if (task_table_set_name(table, task, since_ns, stat->comm) == 0)
		read_details(table, task, since_ns, how->with_cmdline);
	return task;
}

struct task *observe_task(struct task_table *table, int32_t tid, const struct observation *how)
{
	struct proc_stat stat;
	if (proc_read_stat(tid, &stat) < 0 || stat.start_ns > how->born_by_ns)
		return NULL;

	struct task *task = task_table_find(table, tid, UINT64_MAX);
	if (!is_same_life(task, &stat))
		return add_task(table, tid, &stat, how);

	uint64_t now_ns = clock_boot_ns();
	if (label_is(&task->names, stat.comm))
		return task;

	/* It was renamed unseen, at some time since we last knew. */
	const struct task_history *names = &task->names;
	uint64_t last_ns = names->n_labels ? names->labels[names->n_labels - 1].since_ns : 0;
	if (task_table_set_name(table, task, MAX(how->vouched_ns, last_ns + 1), "") == 0 &&
	    task_table_set_name(table, task, now_ns, stat.comm) == 0)
		read_details(table, task, now_ns, how->with_cmdline);
	return task;
}
