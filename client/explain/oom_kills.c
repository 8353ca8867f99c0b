/*
 * The kernel kills whoever scores highest, who need not be the one that took the memory. That is
 * read from the cgroups' sizes. They are a second apart and a process can fill a host in less, so
 * the victims' own sizes count too.
 */
#include "client/explain/oom_kills.h"

#include "client/explain/limits.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define GROWTH_WINDOW_NS (60 * NS_PER_S)
/* A size that was seen this near to a kill stands for the size at the kill. */
#define NEAR_NS (2 * NS_PER_S)
/* Of the limit: less growth is no cause, and nor is holding less. */
#define GROWTH_DIVISOR 10
#define HOLDING_DIVISOR 4
/* The later kills of a range are visited without a culprit. */
#define BLAMED_MAX 256

/* A cgroup, by the thread that stands for it. */
struct taker {
	const struct thread *thread;
	uint64_t held_bytes, grown_bytes;
	uint64_t weight; /* among the threads of one cgroup */
};

struct inquiry {
	const struct timeline *timeline;
	struct time_range window; /* up to the kill */
	const char *limited;
	struct taker grower, holder;
};

static bool is_kill(const struct reading *item)
{
	return item->incident->kind == TRACEDD__INCIDENT_KIND__INCIDENT_OOM_KILL;
}

static const struct thread *victim_of(const struct timeline *timeline, const struct reading *item)
{
	return threads_find(&timeline->model->threads, item->incident->tid, item->ts_ns);
}

/* `own_bytes` is the size of the thread's process, if that is known. */
static struct taker measure(const struct inquiry *inquiry, const struct thread *thread,
			    const char *cgroup, uint64_t own_bytes)
{
	struct time_range window = inquiry->window;
	const struct series *series = series_find(&inquiry->timeline->evidence->cgroups, cgroup);
	const struct reading *first = series_before(series, window.from_ns);
	const struct reading *last = series_before(series, window.to_ns + NEAR_NS);
	struct taker taker = { thread, own_bytes };
	if (thread->task && thread->task->start_ns > window.from_ns &&
	    thread->tid == thread_pid(thread))
		taker.grown_bytes = own_bytes;
	if (!first || first->ts_ns > window.to_ns + NEAR_NS)
		return taker;

	/* One that is first read within the window began with nothing. */
	uint64_t least_bytes = first->ts_ns > window.from_ns + NEAR_NS ? 0 : UINT64_MAX;
	for (const struct reading *item = first; item <= last; item++) {
		if (item->ts_ns <= window.to_ns)
			least_bytes = MIN(least_bytes, item->cgroup->memory_bytes);
		if (item == last || item[1].ts_ns + NEAR_NS > window.to_ns)
			taker.held_bytes = MAX(taker.held_bytes, item->cgroup->memory_bytes);
	}
	taker.grown_bytes = MAX(taker.grown_bytes, clock_minus(taker.held_bytes, least_bytes));
	return taker;
}

static uint64_t running_ns(const struct track *track, struct time_range range)
{
	uint64_t ns = 0;
	for (size_t i = track_find(track, range.from_ns);
	     i < track->n_steps && track->steps[i].interval.from_ns < range.to_ns; i++)
		if (track->steps[i].interval.kind == INTERVAL_RUN)
			ns += range_ns(range_overlap(step_range(&track->steps[i]), range));
	return ns;
}

/* Taking memory takes CPU time, so the busiest thread stands for a cgroup, or else a large victim.
 */
static void consider(struct inquiry *inquiry, const struct thread *thread,
		     const struct track *track, uint64_t own_bytes)
{
	const char *cgroup = thread_cgroup(thread, inquiry->window.to_ns);
	if (track && !cgroup_contains(inquiry->limited, cgroup))
		return;
	struct taker taker = measure(inquiry, thread, cgroup, own_bytes);
	if (taker.held_bytes == 0 || (taker.grown_bytes < inquiry->grower.grown_bytes &&
				      taker.held_bytes < inquiry->holder.held_bytes))
		return;
	taker.weight = track				   ? 1 + running_ns(track, inquiry->window)
		       : 2 * own_bytes >= taker.held_bytes ? UINT64_MAX
							   : 0;
	if ((COMPARE(taker.grown_bytes, inquiry->grower.grown_bytes)
		     ?: COMPARE(taker.weight, inquiry->grower.weight)) > 0)
		inquiry->grower = taker;
	if ((COMPARE(taker.held_bytes, inquiry->holder.held_bytes)
		     ?: COMPARE(taker.weight, inquiry->holder.weight)) > 0)
		inquiry->holder = taker;
}

static void blame(const struct timeline *timeline, const struct reading *reading,
		  struct oom_kill *kill)
{
	struct inquiry inquiry = {
		timeline,
		{ MAX(clock_minus(kill->ts_ns, GROWTH_WINDOW_NS), timeline->model->file->start_ns),
		  kill->ts_ns },
		kill->place[0] == '/' ? kill->place : "/",
	};
	items_foreach(track, timeline->tracks, timeline->n_tracks)
		consider(&inquiry, track->thread, track, 0);
	const struct reading *end = incidents_from(timeline, kill->ts_ns + NEAR_NS);
	for (const struct reading *item =
		     incidents_from(timeline, clock_minus(kill->ts_ns, NEAR_NS));
	     item < end; item++) {
		const struct thread *victim = is_kill(item) ? victim_of(timeline, item) : NULL;
		if (victim &&
		    (item == reading ||
		     cgroup_contains(inquiry.limited, thread_cgroup(victim, item->ts_ns))))
			consider(&inquiry, victim, NULL, item->incident->victim_bytes);
	}

	const struct reading *host = series_before(&timeline->evidence->host, kill->ts_ns);
	uint64_t limit_bytes = reading->incident->limit_bytes
				       ?: host ? host->host->total_bytes
					       : UINT64_MAX;
	/* Growth that is small beside what another holds was only the last straw. */
	kill->has_grown =
		inquiry.grower.grown_bytes >
		MAX(limit_bytes / GROWTH_DIVISOR, inquiry.holder.held_bytes / HOLDING_DIVISOR);
	if (!kill->has_grown && inquiry.holder.held_bytes <= limit_bytes / HOLDING_DIVISOR)
		return;
	const struct taker *taker = kill->has_grown ? &inquiry.grower : &inquiry.holder;
	kill->culprit = taker->thread;
	kill->bytes = kill->has_grown ? taker->grown_bytes : taker->held_bytes;
	kill->confidence = !kill->place[0]		   ? CONFIDENCE_POSSIBLE
			   : kill->bytes > limit_bytes / 2 ? CONFIDENCE_CERTAIN
							   : CONFIDENCE_LIKELY;
}

static void find_place(const Tracedd__Incident *incident, struct oom_kill *kill)
{
	if (!incident->limit_bytes)
		return;
	const char *path = thread_cgroup(kill->victim, kill->ts_ns), *end = path;
	for (uint32_t depth = 0; depth < incident->limit_depth; depth++) {
		if (!end[0] || !end[1])
			return;
		end = strchrnul(end + 1, '/');
	}
	if (end == path)
		text_copy(kill->place, sizeof(kill->place), "the host");
	else
		snprintf(kill->place, sizeof(kill->place), "%.*s", (int)(end - path), path);
}

int oom_kills_visit(const struct timeline *timeline, const struct scope *scope,
		    oom_kill_visitor *visit, void *userdata, struct error *err)
{
	const struct thread *previous = NULL;
	const struct reading *end = incidents_from(timeline, scope->range.to_ns);
	size_t n_kills = 0;
	int r = 0;
	for (const struct reading *item = incidents_from(timeline, scope->range.from_ns);
	     item < end && r >= 0; item++) {
		if (!is_kill(item))
			continue;
		struct oom_kill kill = { item->ts_ns, victim_of(timeline, item),
					 .confidence = CONFIDENCE_CERTAIN };
		if (!kill.victim)
			return error_no_memory(err);
		/* The kernel may mark a dying process again. */
		bool is_again = previous && (previous == kill.victim ||
					     threads_are_siblings(previous, kill.victim));
		previous = kill.victim;
		if (is_again ||
		    !scope_has_task(scope, kill.victim->tid, kill.victim->task, NULL, kill.ts_ns))
			continue;
		find_place(item->incident, &kill);
		if (n_kills++ < BLAMED_MAX)
			blame(timeline, item, &kill);
		r = visit(&kill, userdata);
	}
	return r;
}

void oom_kill_describe(const struct oom_kill *kill, const char *culprit, struct buffer *out)
{
	if (kill->place[0])
		buffer_printf(out, "killed when %s ran out of memory", kill->place);
	else
		buffer_put_text(out, "killed for lack of memory");
	if (kill->culprit)
		buffer_printf(out, "; %s %s %s", culprit, kill->has_grown ? "had grown by" : "held",
			      format_size(kill->bytes).text);
}
