/*
 * A worker begins its slice knowing nothing. A thread's state becomes known at its first switch,
 * and a CPU's likewise. The worker puts that first step aside, with a wake-up before it; the stitch
 * replays them against the state carried over from earlier slices, through the same functions.
 */
#include "client/model/query.h"

#include "client/model/fact_stream.h"
#include "common/base/cpu_set.h"
#include "common/base/text.h"
#include "common/ftrace/bytes.h"

/* The kernel swaps the ids early in an exec, and reports it at the end. */
#define EXEC_SLACK_NS (10 * NS_PER_S)

/* Something that happens to one thread. */
struct step {
	uint64_t ts_ns;
	enum {
		STEP_NONE,
		STEP_WAKE,
		STEP_IN,
		STEP_OUT,
		STEP_BIRTH,
	} kind;
	int16_t cpu;
	uint8_t state; /* after STEP_OUT */
	uint8_t priority; /* at a switch */
	struct waker waker;
};

struct thread_track {
	struct thread *thread; /* NULL while unused */
	uint64_t since_ns;
	uint8_t state, priority;
	bool preempted, woken_early;
	int16_t cpu;
};

/* What a slice leaves to the stitch for one thread. */
struct thread_opening {
	struct step wake, first;
	char name[TASK_COMM_BYTES + 1];
};

struct cpu_track {
	const struct thread *thread; /* NULL before the first switch */
	uint64_t since_ns;
	uint8_t priority, left_in; /* the latter is the state at the switch out */
};

struct scan {
	struct model *model;
	const struct interval_observer *observer;
	struct time_range range, context;
	uint64_t end_ns; /* the last moment of the context */
	bool some_cpus, skips_sleeps, knows_wakes;

	/* As of the end of the last slice that was stitched. */
	struct thread_track *tracks;
	size_t n_tracks;
	struct cpu_track cpus[CPUS_MAX];
};

struct worker {
	const struct scan *scan;
	bool failed; /* memory ran out */
	struct thread_cache cache;
	struct thread_track *tracks; /* these two by the thread's index */
	struct thread_opening *openings;
	size_t n_tracks, n_openings;
	uint32_t *touched;
	size_t n_touched, touched_capacity;
	struct cpu_track cpus[CPUS_MAX];
	struct cpu_track left_first[CPUS_MAX]; /* who left at the CPU's first switch, and when */
	max_align_t inner[];
};

int interval_compare_length(const void *left, const void *right)
{
	const struct interval *a = left, *b = right;
	return COMPARE(interval_ns(b), interval_ns(a))	?:
	       COMPARE(a->from_ns, b->from_ns)		?:
	       thread_compare(a->thread, b->thread)	?:
	       COMPARE(a->cpu, b->cpu)			?:
							  COMPARE(a->kind, b->kind);
}

static _hot_inline_ void emit(struct worker *worker, struct interval *interval)
{
	const struct scan *scan = worker->scan;
	interval->extent = (struct time_range){ interval->from_ns, interval->to_ns };
	if (unlikely(interval->from_ns < scan->range.from_ns)) {
		if (interval->to_ns <= scan->range.from_ns)
			return;
		interval->from_ns = scan->range.from_ns;
	}
	if (unlikely(interval->to_ns >= scan->range.to_ns)) {
		if (interval->from_ns >= scan->range.to_ns)
			return;
		interval->to_ns = scan->range.to_ns;
	}
	if (unlikely(!scan->observer->see(scan->observer->userdata, worker->inner, interval)))
		worker->failed = true;
}

/* Emits what is certain of an interval that has a gap inside: its two ends. */
static void emit_around(struct worker *worker, const struct interval *whole, struct time_range gap)
{
	struct interval head = *whole, tail = *whole;
	head.to_ns = gap.from_ns;
	head.open_end = true;
	head.woken_early = false;
	head.waker.context = CONTEXT_UNKNOWN;
	if (!head.open_start && head.to_ns > head.from_ns)
		emit(worker, &head);

	tail.from_ns = gap.to_ns;
	tail.open_start = true;
	tail.preempted = false;
	tail.queue_cpu = -1;
	tail.state = STATE_UNKNOWN;
	/* A switch in with no wake-up since the gap does not tell a wait from a block. */
	if (!tail.open_end && tail.kind == INTERVAL_BLOCK && tail.waker.context != CONTEXT_UNKNOWN)
		emit(worker, &tail);
}

static _hot_inline_ void emit_off_cpu(struct worker *worker, struct interval *interval)
{
	const struct gaps *gaps = &worker->scan->model->gaps;
	struct time_range gap;
	if (unlikely(gaps->n_spans) &&
	    gaps_hide_thread(gaps, interval->thread->tid, interval->from_ns, interval->to_ns, &gap))
		emit_around(worker, interval, gap);
	else
		emit(worker, interval);
}

/* Ends the wait or block that a thread is in, at a step or, with STEP_NONE, at the scan's end. */
static _hot_inline_ void close_off_cpu(struct worker *worker, const struct thread_track *track,
				       const struct step *step)
{
	bool unknown = track->state == STATE_UNKNOWN, switched = step->kind == STEP_IN;
	bool waited = track->state == STATE_RUNNABLE ||
		      (unknown && switched && worker->scan->knows_wakes);
	if (worker->scan->skips_sleeps && track->state == STATE_SLEEPING &&
	    !(switched && track->woken_early))
		return;

	enum priority priority = switched ? step->priority : track->priority;
	struct interval interval = {
		.thread = track->thread,
		.from_ns = unknown ? worker->scan->context.from_ns : track->since_ns,
		.to_ns = step->ts_ns,
		.kind = waited ? INTERVAL_WAIT : INTERVAL_BLOCK,
		.state = track->state,
		.open_start = unknown,
		.open_end = step->kind == STEP_NONE,
		.woken_early = !waited && switched && track->woken_early,
		.preempted = waited && track->preempted,
		.realtime = priority == PRIORITY_REALTIME,
		.low_priority = priority == PRIORITY_LOW,
		.cpu = switched	 ? step->cpu
		       : unknown ? -1
				 : track->cpu,
		.queue_cpu = unknown ? -1 : track->cpu,
		.waker = step->waker,
	};
	if (unlikely(unknown))
		interval.from_ns = MAX(interval.from_ns, track->thread->since_ns);
	/* Where only some CPUs were recorded, the thread may have run on another meanwhile. */
	if (unlikely(worker->scan->some_cpus) && waited &&
	    (!switched || interval.cpu != interval.queue_cpu))
		return;
	emit_off_cpu(worker, &interval);
}

static _hot_inline_ void open_state(struct thread_track *track, const struct step *step)
{
	track->since_ns = step->ts_ns;
	track->cpu = step->cpu;
	track->preempted = step->kind == STEP_OUT;
	track->state = step->kind == STEP_IN	? STATE_RUNNING
		       : step->kind == STEP_OUT ? step->state
						: STATE_RUNNABLE;
	track->woken_early &= step->kind == STEP_OUT;
	if (step->kind == STEP_OUT)
		track->priority = step->priority;
}

/* Whether a gap since the thread's last step may hide that it went to sleep. */
static _hot_inline_ bool state_is_stale(const struct worker *worker,
					const struct thread_track *track, uint64_t ts_ns)
{
	const struct gaps *gaps = &worker->scan->model->gaps;
	return unlikely(gaps->n_spans) &&
	       gaps_hide_thread(gaps, track->thread->tid, track->since_ns, ts_ns, NULL);
}

static _hot_inline_ void take_step(struct worker *worker, struct thread_track *track,
				   const struct step *step)
{
	bool is_awake = track->state == STATE_RUNNING || track->state == STATE_RUNNABLE;
	if (step->kind == STEP_WAKE && is_awake) {
		/* The kernel also wakes threads that have not got as far as sleeping. */
		if (!state_is_stale(worker, track, step->ts_ns)) {
			track->woken_early = track->state == STATE_RUNNING;
			return;
		}
		if (track->state == STATE_RUNNABLE)
			close_off_cpu(worker, track, &(struct step){ .ts_ns = step->ts_ns });
	} else if ((step->kind == STEP_WAKE || step->kind == STEP_IN) &&
		   track->state != STATE_RUNNING && track->state != STATE_DEAD) {
		close_off_cpu(worker, track, step);
	}
	open_state(track, step);
}

/* Whether this thread exec'd, and so took its process's id, during the run or just after it. */
static bool took_process_id(const struct thread *thread, const struct thread *main,
			    const struct interval *run)
{
	const struct task *task = thread->task;
	return task && task->pid == main->tid && task->pid != task->tid &&
	       task->end_ns >= run->from_ns && task->end_ns <= run->to_ns + EXEC_SLACK_NS;
}

/* Emits a run whose thread has another identity at its end than at its start. False if it is none.
 */
static bool emit_renamed_run(struct worker *worker, struct interval run,
			     const struct thread *leaving)
{
	struct interval rest = run;
	if (took_process_id(run.thread, leaving, &run)) {
		rest.from_ns = run.to_ns = MIN(run.to_ns, run.thread->task->end_ns);
		rest.thread = leaving;
		rest.continued = true;
		run.state = STATE_RUNNING;
		emit(worker, &rest);
	} else if (run.thread->tid == leaving->tid) {
		/* The id was given out again before its last switch, or the table learnt of it
		 * late. */
		run.thread = run.thread->task ? run.thread : leaving;
	} else if (!took_process_id(leaving, run.thread, &run)) {
		return false; /* or it is the old main thread, which exits under the other's id */
	}
	emit(worker, &run);
	return true;
}

/* Emits what is certain of a run whose two switches are not both there, or have a gap between. */
static void emit_broken_run(struct worker *worker, struct interval run,
			    const struct thread *leaving)
{
	struct time_range gap = { run.to_ns, run.from_ns };
	if (!gaps_on_cpu(&worker->scan->model->gaps, run.cpu, run.from_ns, run.to_ns, &gap) &&
	    leaving && run.thread) {
		if (emit_renamed_run(worker, run, leaving))
			return;
		gap = (struct time_range){ run.from_ns, run.to_ns }; /* the switches disagree */
	}

	struct interval head = run, tail = run;
	head.to_ns = gap.from_ns;
	head.open_end = true;
	head.state = STATE_UNKNOWN;
	head.realtime &= !leaving;
	head.low_priority &= !leaving;
	if (run.thread)
		emit(worker, &head);
	if (!leaving)
		return;
	tail.thread = leaving;
	tail.from_ns = MAX(gap.to_ns, leaving->since_ns);
	tail.open_start = true;
	emit(worker, &tail);
}

/* Ends what ran on a CPU. `leaving` is who the switch says it was, or NULL at the scan's end. */
static _hot_inline_ void close_run(struct worker *worker, uint32_t cpu,
				   const struct cpu_track *track, const struct thread *leaving,
				   uint64_t ts_ns)
{
	const struct scan *scan = worker->scan;
	const struct gaps *gaps = &scan->model->gaps;
	struct interval run = {
		.thread = track->thread,
		.from_ns = track->thread ? track->since_ns : scan->context.from_ns,
		.to_ns = ts_ns,
		.kind = INTERVAL_RUN,
		.state = leaving ? track->left_in : STATE_UNKNOWN,
		.realtime = track->priority == PRIORITY_REALTIME,
		.low_priority = track->priority == PRIORITY_LOW,
		.cpu = (int16_t)cpu,
	};
	if (likely(leaving == track->thread) &&
	    (likely(!gaps->n_spans) || !gaps_on_cpu(gaps, cpu, run.from_ns, ts_ns, NULL)))
		emit(worker, &run);
	else
		emit_broken_run(worker, run, leaving);
}

static bool start_track(struct worker *worker, struct thread *thread)
{
	if (!array_grow_zeroed(worker->tracks, worker->n_tracks, thread->index) ||
	    !array_grow_zeroed(worker->openings, worker->n_openings, thread->index) ||
	    !array_reserve(worker->touched, worker->touched_capacity, worker->n_touched + 1))
		return false;
	worker->touched[worker->n_touched++] = thread->index;
	worker->tracks[thread->index].thread = thread;
	return true;
}

/* Takes a step within the slice, or puts it aside. Gives the thread; NULL when memory is out. */
static _hot_inline_ const struct thread *
follow(struct worker *worker, int32_t tid, const struct fact_text *name, const struct step *step)
{
	struct thread *thread =
		thread_cache_find(&worker->cache, &worker->scan->model->threads, tid, step->ts_ns);
	if (unlikely(!thread) || tid == 0)
		return thread;
	if (unlikely(thread->index >= worker->n_tracks || !worker->tracks[thread->index].thread) &&
	    !start_track(worker, thread))
		return NULL;

	struct thread_track *track = &worker->tracks[thread->index];
	struct thread_opening *opening = &worker->openings[thread->index];
	if (unlikely(thread->needs_name) && name->size &&
	    step->ts_ns <= worker->scan->range.to_ns) {
		size_t size = MIN(name->size, TASK_COMM_BYTES);
		memcpy(opening->name, name->bytes, size);
		opening->name[size] = '\0';
	}

	if (likely(track->state != STATE_UNKNOWN)) {
		take_step(worker, track, step);
	} else if (step->kind != STEP_WAKE) {
		opening->first = *step;
		open_state(track, step);
	} else if (opening->wake.kind == STEP_NONE) {
		opening->wake = *step;
	}
	return thread;
}

static _hot_inline_ bool follow_switch(struct worker *worker, const struct fact *fact)
{
	struct step step = {
		.ts_ns = fact->ts_ns,
		.kind = STEP_OUT,
		.cpu = (int16_t)fact->cpu,
		.state = fact->change.prev_state,
		.priority = fact->change.prev_priority,
		.waker.context = CONTEXT_UNKNOWN,
	};
	const struct thread *prev =
		follow(worker, fact->change.prev_tid, &fact->change.prev_name, &step);
	step.kind = STEP_IN;
	step.priority = fact->change.next_priority;
	const struct thread *next =
		follow(worker, fact->change.next_tid, &fact->change.next_name, &step);
	if (unlikely(!prev || !next))
		return false;

	/* A thread may have changed its priority since it was switched in. */
	struct cpu_track *cpu = &worker->cpus[fact->cpu];
	cpu->priority = fact->change.prev_priority;
	cpu->left_in = fact->change.prev_state;
	if (likely(cpu->thread))
		close_run(worker, fact->cpu, cpu, prev, fact->ts_ns);
	else
		worker->left_first[fact->cpu] =
			(struct cpu_track){ prev, fact->ts_ns, cpu->priority, cpu->left_in };
	*cpu = (struct cpu_track){ next, fact->ts_ns, step.priority };
	return true;
}

static _hot_inline_ bool follow_wake(struct worker *worker, const struct fact *fact)
{
	struct step step = {
		.ts_ns = fact->ts_ns,
		.kind = fact->kind == FACT_BIRTH ? STEP_BIRTH : STEP_WAKE,
		.cpu = (uint32_t)fact->wake.cpu < CPUS_MAX ? (int16_t)fact->wake.cpu : -1,
		.waker = { fact->tid, (uint16_t)fact->cpu, fact->context },
	};
	return follow(worker, fact->wake.tid, &fact->wake.name, &step);
}

static int run_slice(void *userdata, void *state, struct fact_stream *stream, struct error *err)
{
	struct worker *worker = state;
	worker->scan = userdata;

	const struct fact *fact;
	int r;
	while ((r = fact_stream_next(stream, &fact, err)) > 0)
		if (unlikely(fact->kind == FACT_SWITCH ? !follow_switch(worker, fact)
						       : !follow_wake(worker, fact)))
			return error_no_memory(err);
	return r;
}

static bool stitch_thread(struct scan *scan, struct worker *worker, uint32_t index)
{
	if (!array_grow_zeroed(scan->tracks, scan->n_tracks, index))
		return false;
	struct thread_track *earlier = &scan->tracks[index], *local = &worker->tracks[index];
	struct thread_opening *opening = &worker->openings[index];

	earlier->thread = local->thread;
	if (opening->wake.kind != STEP_NONE)
		take_step(worker, earlier, &opening->wake);
	if (opening->first.kind != STEP_NONE) {
		take_step(worker, earlier, &opening->first);
		*earlier = *local;
	}
	if (*opening->name)
		memcpy(local->thread->seen_name, opening->name, sizeof(opening->name));

	*local = (struct thread_track){ 0 };
	*opening = (struct thread_opening){ 0 };
	return true;
}

static void close_all(const struct scan *scan, struct worker *worker)
{
	for (uint32_t cpu = 0; cpu < scan->model->n_cpus; cpu++)
		if (scan->cpus[cpu].thread)
			close_run(worker, cpu, &scan->cpus[cpu], NULL, scan->end_ns);

	struct step end = { .ts_ns = scan->end_ns, .waker.context = CONTEXT_UNKNOWN };
	for (size_t i = 0; i < scan->n_tracks; i++) {
		const struct thread_track *track = &scan->tracks[i];
		if (track->state == STATE_UNKNOWN || track->state == STATE_RUNNING ||
		    track->state == STATE_DEAD)
			continue;
		/* It is gone: the last switches of an exiting task may have been filtered out. */
		const struct task *task = track->thread->task;
		if (track->thread->until_ns > scan->end_ns &&
		    !(task && task->end_ns && task->end_ns <= scan->end_ns))
			close_off_cpu(worker, track, &end);
	}
}

static int stitch_slice(void *userdata, void *state, bool is_last, struct error *err)
{
	struct scan *scan = userdata;
	struct worker *worker = state;

	for (size_t i = 0; i < worker->n_touched; i++)
		if (!stitch_thread(scan, worker, worker->touched[i]))
			return error_no_memory(err);
	worker->n_touched = 0;

	for (uint32_t cpu = 0; cpu < scan->model->n_cpus; cpu++) {
		if (!worker->cpus[cpu].thread)
			continue;
		const struct cpu_track *first = &worker->left_first[cpu];
		scan->cpus[cpu].priority = first->priority;
		scan->cpus[cpu].left_in = first->left_in;
		close_run(worker, cpu, &scan->cpus[cpu], first->thread, first->since_ns);
		scan->cpus[cpu] = worker->cpus[cpu];
		worker->cpus[cpu].thread = NULL;
	}

	if (is_last)
		close_all(scan, worker);
	return worker->failed ? error_no_memory(err) : 0;
}

static int finish_worker(void *userdata, void *state, struct error *err)
{
	const struct interval_observer *observer = ((struct scan *)userdata)->observer;
	struct worker *worker = state;
	return observer->finish(observer->userdata, worker->inner) ? 0 : error_no_memory(err);
}

static void deinit_worker(void *state)
{
	struct worker *worker = state;
	if (worker->scan && worker->scan->observer->deinit)
		worker->scan->observer->deinit(worker->inner);
	free(worker->tracks);
	free(worker->openings);
	free(worker->touched);
}

int schedule_scan(struct model *model, struct time_range range,
		  const struct interval_observer *observer, struct error *err)
{
	if (!model_knows(model, FACT_BIT(FACT_SWITCH)))
		return 0;

	struct scan scan = {
		.model = model,
		.observer = observer,
		.range = range,
		.context = model_context(model, range),
		.some_cpus = model_has_some_cpus(model),
		.knows_wakes = model_knows(model, FACT_BIT(FACT_WAKE)),
		.skips_sleeps = observer->skips_sleeps,
	};
	scan.end_ns = MAX(scan.context.to_ns, scan.context.from_ns + 1) - 1;
	struct slice_work work = {
		.kinds = FACTS_SCHEDULE,
		.userdata = &scan,
		.worker_bytes = sizeof(struct worker) + observer->worker_bytes,
		.run = run_slice,
		.commit = stitch_slice,
		.finish = finish_worker,
		.deinit = deinit_worker,
	};
	int r = model_run_slices(model, scan.context, &work, err);
	free(scan.tracks);
	return r;
}
