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
	const char *path = task_cgroup_at(thread->task, ts_ns);
	return cgroup_path_unit(path, ret, UNIT_NAME_BYTES) ? ret : NULL;
}

const char *thread_owner(const struct thread *thread, uint64_t ts_ns, char ret[static LABEL_BYTES])
{
	return task_label_at(thread->task, BY_OWNER, ts_ns, ret);
}

int32_t thread_container_pid(const struct thread *thread)
{
	return thread->task ? thread->task->ns_pid : 0;
}

static void put_place(const struct thread *thread, uint64_t ts_ns, struct buffer *out)
{
	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(thread->task, ts_ns, &storage);
	const char *inner_unit = names.unit ? strrchr(names.unit, '/') : NULL;
	bool is_known = cgroup_names_are_known(&names);
	if (names.unit && (!is_known || inner_unit))
		buffer_printf(out, ", %s", is_known ? inner_unit + 1 : names.unit);
	if (!is_known && names.container && names.unit && thread_container_pid(thread))
		buffer_printf(out, ", pid %d inside", thread_container_pid(thread));
	if (!is_known && (!names.container || names.unit))
		return;

	buffer_put_text(out, ", ");
	if (thread_container_pid(thread))
		buffer_printf(out, "pid %d in ", thread_container_pid(thread));
	if (is_known)
		cgroup_names_put_place(&names, out);
	else
		buffer_printf(out, "container %.*s", CONTAINER_SHORT_ID_DIGITS, names.container);
}

struct thread_text thread_describe(const struct thread *thread, uint64_t ts_ns)
{
	struct thread_text said;
	_cleanup_buffer_ struct buffer place = { 0 };
	put_place(thread, ts_ns, &place);
	const char *name = thread_name(thread, ts_ns);
	if (thread->tid == 0)
		text_copy(said.text, sizeof(said.text), "the idle task");
	else
		snprintf(said.text, sizeof(said.text), "%.64s (tid %d%s)", name ?: "a thread",
			 thread->tid, buffer_text(&place));
	return said;
}
