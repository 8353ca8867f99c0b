#include "client/explain/awaited.h"

#include "client/explain/classify.h"
#include "common/base/clock.h"

/* A request is sent, and its server's thread is made, this near to the start of the wait. */
#define ASKED_WITHIN_NS (100 * NS_PER_MS)
/* The share of the wait for which a lock's holder, or a server, must have had no rest. */
#define HOLDER_BUSY_PERCENT 70
#define SERVER_BUSY_PERCENT 90

static unsigned busy_percent(struct timeline *timeline, const struct thread *thread,
			     struct time_range range, bool with_timers)
{
	const struct track *track = timeline_track(timeline, thread);
	uint64_t busy_ns = 0;
	for (size_t i = track_find(track, range.from_ns);
	     i < track->n_steps && track->steps[i].interval.from_ns < range.to_ns; i++) {
		const struct step *step = &track->steps[i];
		bool is_busy = step->spent == SPENT_BLOCKED
				       ? step->nature == NATURE_STALL ||
						 (with_timers && step->mechanism == MECHANISM_TIMER)
				       : !step->is_merged;
		busy_ns += is_busy ? range_ns(range_overlap(step_range(step), range)) : 0;
	}
	return percent(busy_ns, range_ns(range));
}

static bool is_waiting_too(struct timeline *timeline, const struct thread *thread, uint64_t ts_ns)
{
	const struct track *track = timeline_track(timeline, thread);
	size_t at = track_find(track, ts_ns);
	return at < track->n_steps && track->steps[at].mechanism == MECHANISM_LOCK;
}

/* The one thread of its process that was at work all the while. */
static const struct thread *find_holder(struct timeline *timeline, const struct step *step,
					struct time_range range)
{
	const struct thread *waiter = step->interval.thread, *holder = NULL;
	items_foreach(track, timeline->tracks, timeline->n_tracks) {
		if (track->thread == waiter || !threads_are_siblings(track->thread, waiter) ||
		    is_waiting_too(timeline, track->thread, range.to_ns - 1) ||
		    busy_percent(timeline, track->thread, range, false) < HOLDER_BUSY_PERCENT)
			continue;
		if (holder)
			return NULL;
		holder = track->thread;
	}
	return holder;
}

/* Whether the client woke this thread, on a server's socket, just before it began to wait. */
static bool was_asked(struct timeline *timeline, const struct track *track,
		      const struct thread *client, uint64_t ts_ns)
{
	for (size_t i = track_find(track, clock_minus(ts_ns, ASKED_WITHIN_NS));
	     i < track->n_steps && track->steps[i].interval.to_ns <= ts_ns; i++) {
		if (track->steps[i].spent != SPENT_BLOCKED ||
		    track->steps[i].interval.waker.tid != client->tid)
			continue;
		const struct step *step = &timeline_track(timeline, track->thread)->steps[i];
		const struct wait_object *object = step_object(timeline, step);
		if (step->waker == client && object && object->kind == OBJECT_SOCKET &&
		    !classify_is_client(timeline, step))
			return true;
	}
	return false;
}

/* The thread that it asked, or one that was made for the request, if that has not rested since. */
static const struct thread *find_server(struct timeline *timeline, const struct step *step,
					struct time_range range)
{
	items_foreach(asked, timeline->tracks, timeline->n_tracks) {
		if (!was_asked(timeline, asked, step->interval.thread, range.from_ns))
			continue;
		items_foreach(track, timeline->tracks, timeline->n_tracks) {
			const struct thread *thread = track->thread;
			bool is_new = thread->since_ns + ASKED_WITHIN_NS > range.from_ns &&
				      threads_are_siblings(thread, asked->thread);
			if ((thread == asked->thread || is_new) &&
			    busy_percent(timeline, thread, range, true) >= SERVER_BUSY_PERCENT)
				return thread;
		}
	}
	return NULL;
}

/* The last thread that was seen reading the same pipe. */
static const struct thread *find_reader(struct timeline *timeline, const struct step *step)
{
	const struct evidence *evidence = timeline->evidence;
	const struct wait_object *own = step_object(timeline, step);
	const struct stack_sample *last = NULL;
	items_foreach(sleep, evidence->sleeps.items, own && own->id ? evidence->sleeps.n : 0) {
		const struct wait_object *object = stack_set_object(&evidence->set, sleep->object);
		if (!object || object->kind != own->kind ||
		    object->id != (own->peer_id ?: own->id) ||
		    sleep->tid == step->interval.thread->tid ||
		    (last && last->ts_ns > sleep->ts_ns))
			continue;
		const struct known_function *row = known_sleep(evidence, sleep->stack);
		last = row && row->mechanism == MECHANISM_PIPE ? last : sleep;
	}
	return last ? threads_find(&timeline->model->threads, last->tid, last->ts_ns) : NULL;
}

/* Its only child that lived through the wait. */
static const struct thread *find_child(const struct timeline *timeline, const struct step *step,
				       struct time_range range)
{
	const struct thread *child = NULL;
	items_foreach(track, timeline->tracks, timeline->n_tracks) {
		const struct task *task = track->thread->task;
		if (!task || task->pid != task->tid ||
		    task->ppid != thread_pid(step->interval.thread) ||
		    task->start_ns > range.to_ns || (task->end_ns && task->end_ns < range.to_ns))
			continue;
		if (child)
			return NULL;
		child = track->thread;
	}
	return child;
}

const struct thread *awaited_infer(struct timeline *timeline, const struct step *step,
				   struct time_range range)
{
	const struct wait_object *object = step_object(timeline, step);
	const struct thread *found = NULL;
	if (step->mechanism == MECHANISM_LOCK)
		found = find_holder(timeline, step, range);
	else if (step->mechanism == MECHANISM_CHILD)
		found = find_child(timeline, step, range);
	else if (step->mechanism == MECHANISM_PIPE)
		found = find_reader(timeline, step);
	else if (step->sleep && step->nature == NATURE_AMBIGUOUS &&
		 (step->mechanism == MECHANISM_REPLY || step->mechanism == MECHANISM_UNKNOWN))
		found = find_server(timeline, step, range);

	/* The kernel names the holder of a file's lock, and the peer of a UNIX socket. */
	if (!found && object && object->other_pid > 0 && step->mechanism != MECHANISM_UNKNOWN)
		found = threads_find(&timeline->model->threads, object->other_pid, range.to_ns - 1);
	return found == step->interval.thread ? NULL : found;
}
