#include "client/explain/routine.h"

#include "client/explain/habit.h"
#include "common/base/text.h"

#define BUSY_PERCENT 80
/* An older process whose threads are busy between them is a server under load, not a job. */
#define JOB_AGE_MAX_NS (300 * NS_PER_S)

/* The time in which a thread had work, whether or not it could do it. */
static uint64_t busy_ns(struct timeline *timeline, const struct thread *thread,
			struct time_range range, bool with_children)
{
	const struct track *track = timeline_track(timeline, thread);
	uint64_t sum_ns = 0;
	for (size_t i = track ? track_find(track, range.from_ns) : 0;
	     track && i < track->n_steps && track->steps[i].interval.from_ns < range.to_ns; i++) {
		const struct step *step = &track->steps[i];
		uint64_t ns = range_ns(range_overlap(step_range(step), range));
		/* Merged steps hold rests, of which nothing more is known. */
		if (step->is_merged)
			sum_ns += habit_cycles(timeline, step) ? ns / 2 : ns;
		else if (step->spent != SPENT_BLOCKED || step->nature == NATURE_STALL ||
			 (with_children && step->mechanism == MECHANISM_CHILD))
			sum_ns += ns;
	}
	return sum_ns;
}

static struct time_range life_before(const struct timeline *timeline, const struct thread *thread,
				     uint64_t ts_ns)
{
	uint64_t seen_ns = MAX(timeline->range.from_ns, timeline->model->file->start_ns);
	return (struct time_range){ MAX(thread->since_ns, seen_ns), ts_ns };
}

/* Whether it, or its process, has done little but work up to that time. */
static bool is_job(struct timeline *timeline, const struct thread *thread, uint64_t ts_ns)
{
	uint64_t brief_ns = 2 * timeline->min_stall_ns;
	struct time_range life = life_before(timeline, thread, ts_ns);
	if (range_ns(life) >= brief_ns &&
	    percent(busy_ns(timeline, thread, life, true), range_ns(life)) >= BUSY_PERCENT)
		return true;

	const struct thread *first = thread_pid(thread) ? threads_find(&timeline->model->threads,
								       thread_pid(thread), ts_ns)
							: NULL;
	if (!first || !first->since_ns || first->since_ns + JOB_AGE_MAX_NS < ts_ns)
		return false;
	if (first->since_ns + brief_ns > ts_ns)
		return true;

	life = life_before(timeline, first, ts_ns);
	uint64_t sum_ns = 0;
	items_foreach(track, timeline->tracks, timeline->n_tracks)
		if (threads_are_siblings(track->thread, thread))
			sum_ns += busy_ns(timeline, track->thread, life, true);
	return percent(sum_ns, range_ns(life)) >= BUSY_PERCENT;
}

static bool has_long_wait(struct timeline *timeline, const struct link *link)
{
	const struct track *track = timeline_track(timeline, link->thread);
	for (size_t i = track ? track_find(track, link->range.from_ns) : 0;
	     track && i < track->n_steps && track->steps[i].interval.from_ns < link->range.to_ns;
	     i++)
		if (track->steps[i].spent == SPENT_RUNNABLE &&
		    step_ns(&track->steps[i]) >= timeline->min_stall_ns)
			return true;
	return false;
}

static bool queues_behind_its_own(struct timeline *timeline, const struct finding *verdict)
{
	const struct link *link = verdict->link;
	return verdict->culprit && !has_long_wait(timeline, link) &&
	       text_equal(thread_cgroup(verdict->culprit, verdict->culprit_ns),
			  thread_cgroup(link->thread, link->range.to_ns - 1));
}

/* Whether the chain leads there only from parents to children, or within a job's own process. */
static bool is_within_job(const struct link *end)
{
	for (const struct link *link = end; link->parent; link = link->parent)
		if (link->tie.mechanism != MECHANISM_CHILD &&
		    !threads_are_siblings(link->thread, link->parent->thread))
			return false;
	return true;
}

bool routine_explains(const struct explanation *why)
{
	struct timeline *timeline = why->chain.timeline;
	const struct finding *verdict = why->verdict;
	const struct link *end = verdict->link;
	switch (verdict->mechanism) {
	case MECHANISM_RUNNING:
		break;
	case MECHANISM_CPU:
		if (!queues_behind_its_own(timeline, verdict))
			return false;
		break;
	case MECHANISM_LOCK:
	case MECHANISM_CHILD:
		if (!end->parent || end->waited.nature == NATURE_STALL ||
		    2 * busy_ns(timeline, end->thread, end->range, false) < range_ns(end->range))
			return false;
		break;
	default:
		return false;
	}
	/* A server that rests between requests is stalled by a slow child, however young that is.
	 */
	return is_within_job(end) && is_job(timeline, end->thread, end->range.from_ns) &&
	       is_job(timeline, why->stall.thread, why->stall.range.from_ns);
}
