/* A total needs all that came before: workers only decode, and the stitch adds up in order. */
#include "client/model/query.h"

#include "client/model/fact_stream.h"

/* A fact, cut down to wait for the stitch. */
struct rss_change {
	uint64_t ts_ns;
	uint64_t size_bytes : 60, member : 2, is_own : 1, is_kill : 1;
	int32_t tid;
	uint32_t space;
};

struct process {
	const struct thread *main;
	uint32_t space;
	uint64_t size_bytes[N_RSS_MEMBERS];
};

struct scan {
	struct model *model;
	const struct resident_memory_observer *observer;
	struct thread_cache cache;
	struct id_map by_index; /* of the main thread; owns the processes */
	struct id_map by_space;
};

struct worker {
	struct rss_change *readings;
	size_t n_readings, capacity;
};

static int run_slice(void *userdata, void *state, struct fact_stream *stream, struct error *err)
{
	struct worker *worker = state;
	const struct fact *fact;
	int r;
	worker->n_readings = 0;
	while ((r = fact_stream_next(stream, &fact, err)) > 0) {
		if (!array_reserve(worker->readings, worker->capacity, worker->n_readings + 1))
			return error_no_memory(err);
		struct rss_change *reading = &worker->readings[worker->n_readings++];
		if (fact->kind == FACT_OOM_KILL)
			*reading = (struct rss_change){ fact->ts_ns, .is_kill = true,
							.tid = fact->victim_tid };
		else
			*reading =
				(struct rss_change){ fact->ts_ns,      fact->rss.size_bytes,
						     fact->rss.member, fact->rss.is_own,
						     .tid = fact->tid, .space = fact->rss.space };
	}
	return r;
}

static bool set_member(struct scan *scan, struct process *process, uint64_t ts_ns,
		       enum rss_member member, uint64_t size_bytes)
{
	int64_t by_bytes = (int64_t)(size_bytes - process->size_bytes[member]);
	process->size_bytes[member] = size_bytes;
	return scan->observer->change(scan->observer->userdata, process->main, ts_ns, member,
				      by_bytes);
}

/* Who has an address space now. Its id passes to another once it is freed. */
static struct process *owner_of(const struct scan *scan, const struct rss_change *reading)
{
	struct process *process = id_map_get(&scan->by_space, reading->space);
	if (!process || process->space != reading->space)
		return NULL;
	const struct task *task = process->main->task;
	return task && task->end_ns && reading->ts_ns > task->end_ns && !reading->is_own ? NULL
											 : process;
}

/* Makes the reading's address space that of the thread's process. NULL when memory is out. */
static struct process *claim(struct scan *scan, const struct thread *main,
			     const struct rss_change *reading)
{
	struct process *process = id_map_get(&scan->by_index, main->index);
	if (!process) {
		process = calloc(1, sizeof(*process));
		if (!process || !id_map_put(&scan->by_index, main->index, process)) {
			free(process);
			return NULL;
		}
		process->main = main;
	}

	/* After an exec, nothing is left of the old one. */
	for (enum rss_member member = 0; member < N_RSS_MEMBERS; member++)
		if (process->size_bytes[member] &&
		    !set_member(scan, process, reading->ts_ns, member, 0))
			return NULL;
	process->space = reading->space;
	return id_map_put(&scan->by_space, reading->space, process) ? process : NULL;
}

static bool is_alive(const struct process *process, uint64_t ts_ns)
{
	const struct task *task = process->main->task;
	return (!task || !task->end_ns || ts_ns <= task->end_ns) &&
	       (process->size_bytes[RSS_ANON] || process->size_bytes[RSS_FILE]);
}

static bool apply(struct scan *scan, const struct rss_change *reading)
{
	struct threads *threads = &scan->model->threads;
	const struct thread *thread =
		thread_cache_find(&scan->cache, threads, reading->tid, reading->ts_ns);
	if (!thread)
		return false;
	if (reading->is_kill)
		return scan->observer->oom_kill(scan->observer->userdata, thread, reading->ts_ns);

	struct process *process = owner_of(scan, reading);
	if (reading->is_own) {
		const struct thread *main = thread_cache_find(
			&scan->cache, threads, thread_pid(thread) ?: thread->tid, reading->ts_ns);
		if (!main)
			return false;
		/* After a vfork the child borrows its parent's, which keeps the credit. */
		bool is_borrowed = process && is_alive(process, reading->ts_ns) && main->task &&
				   main->task->ppid == process->main->tid;
		if ((!process || (process->main != main && !is_borrowed)) &&
		    !(process = claim(scan, main, reading)))
			return false;
	}
	return !process ||
	       set_member(scan, process, reading->ts_ns, reading->member, reading->size_bytes);
}

static int stitch_slice(void *userdata, void *state, bool is_last, struct error *err)
{
	const struct worker *worker = state;
	for (size_t i = 0; i < worker->n_readings; i++)
		if (!apply(userdata, &worker->readings[i]))
			return error_no_memory(err);
	return 0;
}

static void deinit_worker(void *state)
{
	free(((struct worker *)state)->readings);
}

int resident_memory_scan(struct model *model, struct time_range range,
			 const struct resident_memory_observer *observer, struct error *err)
{
	struct scan scan = { .model = model, .observer = observer };
	struct slice_work work = {
		.kinds = FACT_BIT(FACT_OOM_KILL) | (observer->change ? FACT_BIT(FACT_RSS) : 0),
		.userdata = &scan,
		.worker_bytes = sizeof(struct worker),
		.run = run_slice,
		.commit = stitch_slice,
		.deinit = deinit_worker,
	};
	if (!model_knows(model, work.kinds))
		return 0;

	range.from_ns = model_context(model, range).from_ns;
	int r = model_run_slices(model, range, &work, err);
	id_map_foreach(slot, &scan.by_index)
		free(slot->value);
	id_map_deinit(&scan.by_index);
	id_map_deinit(&scan.by_space);
	return r;
}
