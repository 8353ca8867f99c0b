#include "client/export/copy_tasks.h"

#include "common/base/clock.h"
#include "common/base/id_map.h"

#define BATCH_BYTES MIB
/* How long after its exit a task may still appear in events. */
#define AFTERLIFE_NS NS_PER_S

struct task_copy {
	struct trace_writer *writer;
	const struct trace_part *part;
	struct task_table *written; /* only the keys */
	bool other_sessions; /* another session wrote some of them */
	struct id_map leaders; /* those that were written for their threads' sake */
	struct buffer packets;
	int result;
	struct error *err;
};

static void task_copy_deinit(struct task_copy *copy)
{
	task_table_free(copy->written);
	id_map_deinit(&copy->leaders);
	buffer_deinit(&copy->packets);
}

static bool is_needed(const struct trace_part *part, const struct task *task)
{
	struct time_range reach = trace_part_reach(part);
	if (task->start_ns >= reach.to_ns)
		return false;
	if (task->start_ns >= reach.from_ns)
		return true;
	return task == task_table_find(part->file->tasks, task->tid, reach.from_ns) &&
	       (!task->end_ns || task->end_ns >= clock_minus(reach.from_ns, AFTERLIFE_NS));
}

static int flush(struct task_copy *copy)
{
	if (copy->packets.failed)
		return error_no_memory(copy->err);
	int r = trace_writer_add_meta(copy->writer, copy->packets.data, copy->packets.size,
				      copy->err);
	buffer_clear(&copy->packets);
	return r;
}

static int put_task(struct task_copy *copy, const struct task *original)
{
	/* One session may have seen it start, where another read a rounded time from /proc. */
	struct task task = *original;
	const struct task *same =
		task_table_find(copy->written, task.tid, task.start_ns + TASK_START_SLACK_NS);
	if (copy->other_sessions && same && same->start_ns + TASK_START_SLACK_NS >= task.start_ns)
		task.start_ns = same->start_ns;
	if (!task_table_add(copy->written, task.tid, task.start_ns))
		return error_no_memory(copy->err);

	const struct scope *scope = &copy->part->scope;
	task.is_bystander |=
		!scope_has_task(scope, task.tid, original, NULL,
				MAX(scope->range.from_ns, task.start_ns)) &&
		!scope_has_task(scope, task.tid, original, NULL, scope->range.to_ns - 1);

	struct time_range reach = trace_part_reach(copy->part);
	if (reach.from_ns == 0 && reach.to_ns == UINT64_MAX)
		task_put_packets(&task, copy->part->scope.range.from_ns, &copy->packets);
	else
		task_put_range(&task, reach, &copy->packets);
	return copy->packets.size < BATCH_BYTES ? 0 : flush(copy);
}

/* A process is known by its first thread, even if that has long exited. */
static int put_leader(struct task_copy *copy, const struct task *thread)
{
	struct task *leader =
		task_table_find(copy->part->file->tasks, thread->pid, thread->start_ns);
	if (!leader || is_needed(copy->part, leader) ||
	    id_map_get(&copy->leaders, (uintptr_t)leader))
		return 0;
	if (!id_map_put(&copy->leaders, (uintptr_t)leader, leader))
		return error_no_memory(copy->err);
	return put_task(copy, leader);
}

static bool visit(struct task *task, void *userdata)
{
	struct task_copy *copy = userdata;
	if (copy->result < 0 || !is_needed(copy->part, task))
		return true;
	copy->result = put_task(copy, task);
	if (copy->result >= 0 && task->pid != task->tid)
		copy->result = put_leader(copy, task);
	return true;
}

int copy_tasks(struct trace_writer *writer, const struct trace_part *parts, size_t n_parts,
	       struct error *err)
{
	_cleanup_(task_copy_deinit) struct task_copy copy = {
		.writer = writer,
		.written = task_table_new(),
		.err = err,
	};
	if (!copy.written)
		return error_no_memory(err);

	for (size_t i = 0; i < n_parts && copy.result >= 0; i++) {
		copy.part = &parts[i];
		copy.other_sessions |= parts[i].session != parts[0].session;
		task_table_visit(parts[i].file->tasks, visit, &copy);
	}
	return copy.result < 0 ? copy.result : flush(&copy);
}
