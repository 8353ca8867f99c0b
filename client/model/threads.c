#include "client/model/threads.h"

#include "common/base/text.h"

void threads_init(struct threads *threads, const struct trace_file *file)
{
	*threads = (struct threads){ .file = file, .lock = PTHREAD_MUTEX_INITIALIZER };
}

void threads_deinit(struct threads *threads)
{
	id_map_foreach(slot, &threads->by_tid) {
		for (struct thread *thread = slot->value, *next; thread; thread = next) {
			next = thread->same_tid;
			free(thread);
		}
	}
	id_map_deinit(&threads->by_tid);
}

static struct thread *add_thread(struct threads *threads, int32_t tid, uint64_t ts_ns)
{
	const struct trace_file *file = threads->file;
	const struct task *task = tid ? task_table_find(file->tasks, tid, UINT64_MAX) : NULL;
	uint64_t until_ns = UINT64_MAX;
	for (; task && task->start_ns > ts_ns; task = task->earlier)
		until_ns = task->start_ns;

	struct thread *thread = malloc(sizeof(*thread));
	if (!thread)
		return NULL;
	*thread = (struct thread){
		.tid = tid,
		.index = threads->n_threads,
		.since_ns = task ? task->start_ns : 0,
		.until_ns = until_ns,
		.task = task,
		.traced = task ? !task->is_bystander : !file->header->narrowed,
		.needs_name = tid != 0 &&
			      (!task || task->is_bystander ||
			       !task_history_at(&task->names, UINT64_MAX) ||
			       !task_history_at(&task->names, MAX(task->start_ns, file->start_ns))),
		.same_tid = id_map_get(&threads->by_tid, (uint32_t)tid),
	};
	if (!id_map_put(&threads->by_tid, (uint32_t)tid, thread)) {
		free(thread);
		return NULL;
	}
	threads->n_threads++;
	return thread;
}

struct thread *threads_find(struct threads *threads, int32_t tid, uint64_t ts_ns)
{
	ts_ns = MIN(ts_ns, UINT64_MAX - 1);
	pthread_mutex_lock(&threads->lock);
	struct thread *thread = id_map_get(&threads->by_tid, (uint32_t)tid);
	while (thread && (ts_ns < thread->since_ns || ts_ns >= thread->until_ns))
		thread = thread->same_tid;
	if (!thread)
		thread = add_thread(threads, tid, ts_ns);
	pthread_mutex_unlock(&threads->lock);
	return thread;
}

int thread_compare(const struct thread *a, const struct thread *b)
{
	return COMPARE(a->tid, b->tid) ?: COMPARE(a->until_ns, b->until_ns);
}

int32_t thread_pid(const struct thread *thread)
{
	return thread->task ? thread->task->pid : 0;
}

const char *thread_name(const struct thread *thread, uint64_t ts_ns)
{
	if (thread->tid == 0)
		return "idle";
	const char *listed = thread->task ? task_history_at(&thread->task->names, ts_ns) : NULL;
	/* A bystander's changes of name were not recorded. */
	return *thread->seen_name && (!listed || !thread->traced) ? thread->seen_name : listed;
}

const char *thread_unit(const struct thread *thread, uint64_t ts_ns,
			char ret[static UNIT_NAME_BYTES])
{
	return task_label_at(thread->task, BY_UNIT, ts_ns, ret);
}

struct thread_text thread_describe(const struct thread *thread, uint64_t ts_ns)
{
	struct thread_text said;
	char unit[UNIT_NAME_BYTES];
	const char *name = thread_name(thread, ts_ns);
	if (thread->tid == 0)
		text_copy(said.text, sizeof(said.text), "the idle task");
	else if (thread_unit(thread, ts_ns, unit))
		snprintf(said.text, sizeof(said.text), "%.64s (tid %d, %s)", name ?: "a thread",
			 thread->tid, unit);
	else
		snprintf(said.text, sizeof(said.text), "%.64s (tid %d)", name ?: "a thread",
			 thread->tid);
	return said;
}
