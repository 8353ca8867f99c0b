#include "client/explain/timeline.h"

#include <string.h>

#include "client/explain/classify.h"
#include "common/base/clock.h"
#include "common/base/search.h"

#define HABIT_WINDOW_NS (60 * NS_PER_S)

struct collection {
	struct interval *items;
	size_t n, capacity;
	bool overflowed;
};

struct loading {
	uint64_t shortest_ns;
	struct collection all;
};

static bool collect(struct collection *into, const struct interval *interval)
{
	into->overflowed |= into->n == TIMELINE_STEPS_MAX;
	if (into->overflowed)
		return true;
	if (!array_reserve(into->items, into->capacity, into->n + 1))
		return false;
	struct interval *kept = &into->items[into->n++];
	*kept = *interval;
	kept->from_ns = kept->extent.from_ns;
	kept->to_ns = kept->extent.to_ns;
	return true;
}

static bool see(void *userdata, void *worker, const struct interval *interval)
{
	const struct loading *loading = userdata;
	return range_ns(interval->extent) < loading->shortest_ns || collect(worker, interval);
}

static void collection_deinit(void *worker)
{
	free(((struct collection *)worker)->items);
	*(struct collection *)worker = (struct collection){ 0 };
}

static bool finish(void *userdata, void *worker)
{
	struct collection *all = &((struct loading *)userdata)->all, *some = worker;
	all->overflowed |= some->overflowed;
	for (size_t i = 0; i < some->n; i++)
		if (!collect(all, &some->items[i]))
			return false;
	collection_deinit(some);
	return true;
}

static int compare_intervals(const void *left, const void *right)
{
	const struct interval *a = left, *b = right;
	if (a->thread != b->thread)
		return thread_compare(a->thread, b->thread);
	return COMPARE(a->from_ns, b->from_ns) ?: interval_compare_length(a, b);
}

/* A thread that slept through the whole trace has a record, but no event. */
static bool collect_unseen_sleeps(const struct timeline *timeline, struct collection *all)
{
	const struct trace_file *file = timeline->model->file;
	const struct sample_run *sleeps = &timeline->evidence->sleeps;
	items_foreach(sleep, sleeps->items, sleeps->n) {
		if (sleep->waker != WAKER_PENDING || sleep_start_ns(sleep) >= file->start_ns ||
		    sleep->ts_ns < file->end_ns - MIN(file->end_ns, NS_PER_S))
			continue;
		struct interval whole = {
			.thread = threads_find(&timeline->model->threads, sleep->tid, sleep->ts_ns),
			.extent = { file->start_ns, sleep->ts_ns },
			.kind = INTERVAL_BLOCK,
			.open_start = true,
			.open_end = true,
			.cpu = -1,
			.queue_cpu = -1,
			.waker.context = CONTEXT_UNKNOWN,
		};
		if (!whole.thread || !collect(all, &whole))
			return false;
	}
	return true;
}

static uint64_t count_events(const struct model *model, struct time_range range)
{
	uint64_t n_events = 0;
	items_foreach(chunk, model->by_time, model->n_chunks)
		if (time_range_touches(range, chunk->start_ns, chunk->end_ns))
			n_events += chunk->n_events;
	return n_events;
}

static int collect_intervals(struct timeline *timeline, struct loading *loading, struct error *err)
{
	struct interval_observer observer = { loading, sizeof(struct collection), see, finish,
					      collection_deinit };
	/* A switch ends two intervals. */
	bool all_fit = count_events(timeline->model, timeline->range) <= TIMELINE_STEPS_MAX / 2;
	for (loading->shortest_ns = all_fit ? 1 : NS_PER_MS;;
	     loading->shortest_ns = MAX(NS_PER_MS, 8 * loading->shortest_ns)) {
		int r = schedule_scan(timeline->model, timeline->range, &observer, err);
		if (r < 0)
			return r;
		if (!loading->all.overflowed)
			break;
		collection_deinit(&loading->all);
	}
	timeline->shortest_ns = loading->shortest_ns;
	return collect_unseen_sleeps(timeline, &loading->all) ? 0 : error_no_memory(err);
}

static void add_step(const struct timeline *timeline, struct track *track, struct interval interval)
{
	uint64_t last_ns = track->n_steps ? track->steps[track->n_steps - 1].interval.to_ns : 0;
	interval.from_ns = MAX(interval.from_ns, last_ns);
	if (interval.from_ns >= interval.to_ns)
		return;

	if (last_ns && last_ns < interval.from_ns && timeline->shortest_ns > 1 &&
	    !gaps_hide_thread(&timeline->model->gaps, track->thread->tid, last_ns, interval.from_ns,
			      NULL))
		track->steps[track->n_steps++] = (struct step){
			.interval = { track->thread, last_ns, interval.from_ns, .cpu = -1 },
			.is_merged = true,
		};
	track->steps[track->n_steps++] = (struct step){
		.interval = interval,
		.spent = interval.kind == INTERVAL_RUN	   ? SPENT_RUNNING
			 : interval_is_runnable(&interval) ? SPENT_RUNNABLE
							   : SPENT_BLOCKED,
	};
}

static bool make_tracks(struct timeline *timeline, struct collection *all)
{
	if (all->n == 0)
		return true;
	qsort(all->items, all->n, sizeof(*all->items), compare_intervals);
	timeline->steps = calloc(all->n, 2 * sizeof(struct step));
	timeline->tracks = calloc(timeline->model->threads.n_threads, sizeof(struct track));
	if (!timeline->steps || !timeline->tracks)
		return false;

	timeline->n_idle = count_leading(i, all->n, all->items[i].thread->tid == 0);
	timeline->idle = calloc(timeline->n_idle + 1, sizeof(struct interval));
	if (!timeline->idle)
		return false;
	memcpy(timeline->idle, all->items, timeline->n_idle * sizeof(struct interval));

	struct track *track = NULL;
	for (const struct interval *item = all->items + timeline->n_idle;
	     item < all->items + all->n; item++) {
		if (!track || track->thread != item->thread) {
			struct step *free = track ? track->steps + track->n_steps : timeline->steps;
			track = &timeline->tracks[timeline->n_tracks++];
			*track = (struct track){ item->thread, free };
		}
		add_step(timeline, track, *item);
	}
	return true;
}

int timeline_load(struct timeline *timeline, struct model *model, struct time_range range,
		  uint64_t min_stall_ns, struct error *err)
{
	range = range_overlap(model_context(model, range),
			      (struct time_range){ clock_minus(range.from_ns, HABIT_WINDOW_NS),
						   range.to_ns + HABIT_WINDOW_NS });
	*timeline = (struct timeline){ model, .range = range, .min_stall_ns = min_stall_ns };
	struct loading loading = { 0 };
	int r = evidence_load(model->file, range, model->n_threads, &timeline->evidence, err);
	if (r >= 0)
		r = collect_intervals(timeline, &loading, err);
	if (r >= 0 && !make_tracks(timeline, &loading.all))
		r = error_no_memory(err);
	collection_deinit(&loading.all);
	return r;
}

void timeline_deinit(struct timeline *timeline)
{
	evidence_free(timeline->evidence);
	free(timeline->tracks);
	free(timeline->steps);
	free(timeline->idle);
	id_map_deinit(&timeline->known_sleeps);
	id_map_deinit(&timeline->known_wakers);
	*timeline = (struct timeline){ 0 };
}

struct track *timeline_track(struct timeline *timeline, const struct thread *thread)
{
	size_t at = count_leading(i, timeline->n_tracks,
				  thread_compare(timeline->tracks[i].thread, thread) < 0);
	if (at == timeline->n_tracks || timeline->tracks[at].thread != thread)
		return NULL;
	struct track *track = &timeline->tracks[at];
	if (!track->is_classified)
		classify_track(timeline, track);
	track->is_classified = true;
	return track;
}

size_t track_find(const struct track *track, uint64_t ts_ns)
{
	return count_leading(i, track->n_steps, track->steps[i].interval.to_ns <= ts_ns);
}
