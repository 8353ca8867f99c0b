#include "client/explain/classify.h"

#include <math.h>

#include "client/explain/limits.h"
#include "common/base/clock.h"
#include "common/base/search.h"
#include "common/base/text.h"

/* A short sleep is taken for the like of a recorded one that is this near in time and length. */
#define LIKE_WITHIN_NS NS_PER_S
#define LIKE_LENGTH_FACTOR 6
#define LIKE_SHORTER_THAN_NS (100 * NS_PER_MS)

/* A thread that never sleeps for long again, and is gone this soon, was woken to be stopped. */
#define STOPPING_NS (500 * NS_PER_MS)

static const struct known_function *
look_up(struct timeline *timeline, struct id_map *cache, uint32_t stack,
	const struct known_function *(*find)(const struct evidence *, uint32_t))
{
	static const struct known_function none;
	const struct known_function *row = id_map_get(cache, stack);
	if (!row) {
		row = find(timeline->evidence, stack) ?: &none;
		timeline->failed |= !id_map_put(cache, stack, (void *)row);
	}
	return row == &none ? NULL : row;
}

const struct known_function *classify_place(struct timeline *timeline, const struct step *step)
{
	return step->sleep
		       ? look_up(timeline, &timeline->known_sleeps, step->sleep->stack, known_sleep)
		       : NULL;
}

bool classify_is_client(const struct timeline *timeline, const struct step *step)
{
	const struct wait_object *object = step_object(timeline, step);
	return object && object->kind == OBJECT_SOCKET &&
	       !(object->flags & (OBJECT_LISTENS | OBJECT_ACCEPTED)) &&
	       (object->texts[OBJECT_PEER] || (object->texts[OBJECT_PATH] && object->peer_id));
}

static const struct stack_sample *find_record(const struct timeline *timeline,
					      const struct step *step)
{
	struct sample_run run =
		evidence_sleeps(timeline->evidence, step->interval.thread->tid, step_range(step));
	const struct stack_sample *best = NULL;
	items_foreach(sleep, run.items, run.n) {
		struct time_range slept = { sleep_start_ns(sleep), sleep->ts_ns };
		/* Each cut repeats a sleep that is still going on; its last record says most. */
		if (range_ns(range_overlap(slept, step_range(step))) > step_ns(step) / 2 ||
		    (!best && sleep->waker == WAKER_PENDING))
			best = sleep;
	}
	return best;
}

static void set_waker(struct timeline *timeline, struct step *step, int32_t tid)
{
	const struct interval *interval = &step->interval;
	if (tid <= 0 || interval->open_end || tid == interval->thread->tid)
		return;
	step->waker = threads_find(&timeline->model->threads, tid, interval->to_ns);
	timeline->failed |= !step->waker;
	if (step->waker && known_as_interrupt_thread(thread_name(step->waker, interval->to_ns)))
		step->waker = NULL;
}

/* The record knows a send over loopback from an interrupt that merely came upon a task. */
static void find_waker(struct timeline *timeline, struct step *step)
{
	/* The file's lock still has a holder, so the waker only sent a signal. */
	const struct wait_object *object = step_object(timeline, step);
	if (object && object->kind == OBJECT_FILE && object->other_pid)
		return;
	if (step->sleep && step->sleep->waker == WAKER_TASK)
		set_waker(timeline, step, step->sleep->waker_tid);
	else if (step->interval.waker.context == CONTEXT_TASK &&
		 !(step->sleep && step->sleep->waker == WAKER_INTERRUPT))
		set_waker(timeline, step, step->interval.waker.tid);
}

static bool are_alike(const struct step *step, const struct step *recorded)
{
	uint64_t a_ns = step_ns(step), b_ns = step_ns(recorded);
	bool is_disk_like = step->interval.state == STATE_UNINTERRUPTIBLE;
	return step->interval.state == recorded->interval.state &&
	       step->interval.waker.context == recorded->interval.waker.context &&
	       (step->interval.waker.context != CONTEXT_TASK || is_disk_like ||
		step->interval.waker.tid == recorded->interval.waker.tid) &&
	       (is_disk_like || MAX(a_ns, b_ns) <= LIKE_LENGTH_FACTOR * MIN(a_ns, b_ns));
}

/* Grows with the time between two sleeps, and faster with the ratio of their lengths. */
static double unlikeness(const struct step *a, const struct step *b)
{
	uint64_t apart_ns = clock_minus(a->interval.from_ns, b->interval.to_ns) +
			    clock_minus(b->interval.from_ns, a->interval.to_ns);
	double ratio = (double)MAX(step_ns(a), step_ns(b)) / (double)MIN(step_ns(a), step_ns(b));
	return apart_ns > LIKE_WITHIN_NS ? INFINITY
					 : ratio + 2.0 * (double)apart_ns / LIKE_WITHIN_NS;
}

/* Short sleeps are only sampled. The others take the record of their nearest like. */
static void borrow_record(struct timeline *timeline, struct step *step,
			  struct step *const *recorded, size_t n_recorded, size_t next)
{
	enum {
		REACH = 8
	};
	const struct step *best = NULL;
	for (size_t i = next - MIN(next, REACH); i < MIN(n_recorded, next + REACH); i++)
		if (are_alike(step, recorded[i]) &&
		    unlikeness(step, recorded[i]) < (best ? unlikeness(step, best) : INFINITY))
			best = recorded[i];
	if (!best)
		return;
	step->sleep = best->sleep;
	step->is_borrowed = true;
	if (step->interval.waker.context == CONTEXT_SOFTIRQ && best->waker)
		set_waker(timeline, step, step->interval.waker.tid);
}

static void set(struct step *step, enum mechanism mechanism, enum nature nature)
{
	step->mechanism = mechanism;
	step->nature = nature;
}

static void classify_by_object(struct timeline *timeline, struct step *step)
{
	const struct wait_object *object = step_object(timeline, step);
	const char *file_system = step_object_text(timeline, step, OBJECT_FILE_SYSTEM) ?: "";
	bool waits_for_io = step->mechanism == MECHANISM_DISK ||
			    step->mechanism == MECHANISM_PAGE_IN ||
			    (step->mechanism == MECHANISM_UNKNOWN && step->nature != NATURE_IDLE);
	if (waits_for_io && text_after(file_system, "fuse"))
		set(step, MECHANISM_FUSE, NATURE_STALL);
	else if (waits_for_io && text_after(file_system, "nfs"))
		set(step, MECHANISM_NFS, NATURE_STALL);
	if (!object || step->nature != NATURE_AMBIGUOUS)
		return;

	if (object->kind == OBJECT_FUTEX && object->flags & OBJECT_MUTEX)
		set(step, MECHANISM_LOCK, NATURE_STALL);
	else if (object->flags & (OBJECT_LISTENS | OBJECT_ACCEPTED))
		set(step, MECHANISM_UNKNOWN, NATURE_IDLE);
	else if (object->flags & OBJECT_CONNECTING)
		set(step, MECHANISM_NETWORK, NATURE_STALL);
	else if (classify_is_client(timeline, step))
		set(step, MECHANISM_REPLY, NATURE_AMBIGUOUS);
}

static bool is_child_of(const struct thread *child, const struct thread *parent)
{
	return child && child->task && thread_pid(parent) &&
	       child->task->ppid == thread_pid(parent);
}

static void classify_by_waker(struct timeline *timeline, struct step *step)
{
	const struct known_function *row = step->waker && step->sleep && !step->is_borrowed
						   ? look_up(timeline, &timeline->known_wakers,
							     step->sleep->waker_stack, known_waker)
						   : NULL;
	const struct wait_object *object = step_object(timeline, step);
	/* Only a signal from its own service is a latch. */
	if (row && row->mechanism == MECHANISM_LOCK &&
	    !text_equal(thread_cgroup(step->waker, step->interval.to_ns),
			thread_cgroup(step->interval.thread, step->interval.to_ns)))
		return;
	if (row && (row->nature == NATURE_IDLE || step->mechanism == MECHANISM_UNKNOWN))
		set(step, row->mechanism, row->nature);
	else if (object && object->kind == OBJECT_PIPE &&
		 is_child_of(step->waker, step->interval.thread))
		set(step, MECHANISM_CHILD, NATURE_AMBIGUOUS);
}

static enum thread_state state_of(const struct stack_sample *sleep)
{
	if (sleep->state == SLEEP_UNINTERRUPTIBLE || sleep->state == SLEEP_RT_LOCK)
		return STATE_UNINTERRUPTIBLE;
	return sleep->state == SLEEP_STOPPED || sleep->state == SLEEP_TRACED ? STATE_STOPPED
									     : STATE_SLEEPING;
}

static void classify_sleep(struct timeline *timeline, struct step *step)
{
	const struct stack_sample *sleep = step->sleep;
	struct interval *interval = &step->interval;
	if (interval->state == STATE_UNKNOWN && sleep)
		interval->state = state_of(sleep);

	const struct known_function *row = classify_place(timeline, step);
	if (interval->state == STATE_STOPPED)
		set(step, MECHANISM_STOPPED, NATURE_STALL);
	else if (row)
		set(step, row->mechanism, row->nature);
	else if (interval->state == STATE_UNINTERRUPTIBLE)
		set(step, sleep && sleep->in_iowait ? MECHANISM_DISK : MECHANISM_UNKNOWN,
		    NATURE_STALL);
	else if (thread_is_kernel(interval->thread))
		set(step, MECHANISM_UNKNOWN, NATURE_IDLE);

	classify_by_object(timeline, step);
	if (step->nature == NATURE_AMBIGUOUS)
		classify_by_waker(timeline, step);
	/* A standby may wait for a lock all its life. */
	if (step->nature == NATURE_STALL && interval->open_start && interval->open_end &&
	    interval->state == STATE_SLEEPING && step->mechanism != MECHANISM_STOPPED)
		step->nature = NATURE_IDLE;
	if (step->nature == NATURE_STALL)
		step->hindrance = HINDRANCE_STRONG;
}

struct step classify_record(struct timeline *timeline, const struct stack_sample *sleep)
{
	struct step step = {
		.interval = { threads_find(&timeline->model->threads, sleep->tid, sleep->ts_ns),
			      sleep_start_ns(sleep), sleep->ts_ns, .kind = INTERVAL_BLOCK,
			      .state = STATE_UNKNOWN, .open_end = sleep->waker == WAKER_PENDING,
			      .waker.context = CONTEXT_UNKNOWN },
		.sleep = sleep,
		.spent = SPENT_BLOCKED,
	};
	timeline->failed |= !step.interval.thread;
	if (step.interval.thread) {
		find_waker(timeline, &step);
		classify_sleep(timeline, &step);
	}
	return step;
}

/* The signal that stops a service ends its sleeps, and says nothing of what they were for. */
static void forget_last_waker(struct timeline *timeline, struct track *track)
{
	const struct task *task = track->thread->task;
	for (size_t i = track->n_steps; task && task->end_ns && i-- > 0;) {
		struct step *step = &track->steps[i];
		if (step->interval.to_ns + STOPPING_NS < task->end_ns)
			return;
		if (step->spent != SPENT_BLOCKED || step_ns(step) < timeline->min_stall_ns)
			continue;
		bool by_signal = (step->sleep &&
				  known_as_signal(timeline->evidence, step->sleep->waker_stack)) ||
				 (step->waker && step->waker->tid == 1 &&
				  step->interval.state != STATE_UNINTERRUPTIBLE);
		if (by_signal && step->interval.state != STATE_STOPPED) {
			step->waker = NULL;
			step->interval.open_end = true;
		}
		return;
	}
}

/* It was taken off a CPU that then idled, or that a probe on throttling may speak for. */
static bool seems_throttled(const struct timeline *timeline, const struct interval *wait)
{
	if (!wait->preempted || wait->cpu != wait->queue_cpu ||
	    (timeline->evidence->has_preset && !wait->realtime))
		return false;
	size_t at = count_leading(i, timeline->n_idle, timeline->idle[i].from_ns < wait->from_ns);
	return (at < timeline->n_idle && timeline->idle[at].from_ns == wait->from_ns) ||
	       model_knows(timeline->model, FACT_BIT(FACT_THROTTLE));
}

void classify_track(struct timeline *timeline, struct track *track)
{
	_cleanup_free_ struct step **recorded = calloc(track->n_steps + 1, sizeof(*recorded));
	size_t n_recorded = 0, next = 0;
	timeline->failed |= !recorded;
	struct step *end = track->steps + (recorded ? track->n_steps : 0);
	for (struct step *step = track->steps; step < end; step++) {
		if (step->spent != SPENT_BLOCKED)
			continue;
		step->sleep = find_record(timeline, step);
		find_waker(timeline, step);
		if (step->sleep)
			recorded[n_recorded++] = step;
	}
	forget_last_waker(timeline, track);

	for (struct step *step = track->steps; step < end; step++) {
		if (step->spent == SPENT_RUNNABLE) {
			bool is_throttled = limits_cpu_throttled(timeline, step).throttled_ns >
					    step_ns(step) / 2;
			set(step, is_throttled ? MECHANISM_THROTTLED : MECHANISM_CPU, NATURE_STALL);
			step->seems_throttled = seems_throttled(timeline, &step->interval);
			/* Without its wake-up, it may have been asleep. */
			step->hindrance =
				step->interval.open_start ? HINDRANCE_NONE : HINDRANCE_STRONG;
		} else if (step->spent == SPENT_BLOCKED) {
			if (step->sleep)
				next++;
			else if (step_ns(step) < LIKE_SHORTER_THAN_NS)
				borrow_record(timeline, step, recorded, n_recorded, next);
			classify_sleep(timeline, step);
		} else {
			step->mechanism = MECHANISM_RUNNING;
		}
	}
}
