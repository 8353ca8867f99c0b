/* Time that a thread lost to a shortage of memory, asleep or running. */
#include "client/explain/classify.h"
#include "client/explain/detector.h"
#include "client/explain/limits.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* Memory is used up some time before anyone has to wait for it. */
#define GROWTH_BEFORE_NS (5 * NS_PER_S)
#define GROWTH_MIN_BYTES (8 * MIB)

static uint64_t score_high(struct bracket bracket, const void *userdata)
{
	return 2 * bracket_rise(bracket, cgroup->memory_high_events) +
	       (bracket.first->cgroup->memory_high_bytes ||
		bracket.last->cgroup->memory_high_bytes);
}

static uint64_t score_max(struct bracket bracket, const void *userdata)
{
	return 2 * bracket_rise(bracket, cgroup->memory_max_events) +
	       (bracket.first->cgroup->memory_max_bytes || bracket.last->cgroup->memory_max_bytes);
}

static uint64_t growth_of(const struct series *series, struct time_range range)
{
	struct bracket bracket = bracket_of(series, range);
	if (!bracket.first || bracket.first->ts_ns > range.to_ns)
		return 0;
	/* One that is first read within the range began with nothing. */
	uint64_t least = bracket.first->ts_ns > range.from_ns + 2 * NS_PER_S ? 0 : UINT64_MAX;
	uint64_t growth = 0;
	for (const struct reading *item = bracket.first; item <= bracket.last; item++) {
		least = MIN(least, item->cgroup->memory_bytes);
		growth = MAX(growth, item->cgroup->memory_bytes - least);
	}
	return growth;
}

/* Blames the busiest thread of the innermost cgroup below `limited` that grew most. */
static void blame_growth(const struct part *part, const char *limited, struct finding *finding)
{
	const struct timeline *timeline = part->timeline;
	struct time_range range = { MAX(clock_minus(part->range.from_ns, GROWTH_BEFORE_NS),
					timeline->model->file->start_ns),
				    part->range.to_ns };
	uint64_t most_bytes = GROWTH_MIN_BYTES, most_steps = 0;
	items_foreach(track, timeline->tracks, timeline->n_tracks) {
		const char *cgroup = thread_cgroup(track->thread, range.to_ns);
		if (!cgroup_contains(limited, cgroup) || text_equal(cgroup, "/"))
			continue;
		uint64_t bytes =
			growth_of(series_find(&timeline->evidence->cgroups, cgroup), range);
		uint64_t n_steps =
			track_find(track, range.to_ns) - track_find(track, range.from_ns);
		if (bytes > most_bytes || (bytes == most_bytes && n_steps > most_steps)) {
			most_bytes = bytes;
			most_steps = n_steps;
			finding->culprit = track->thread;
		}
	}
	if (finding->culprit)
		finding_set_blame(finding, "The cgroup of %s had grown most, by %s.",
				  thread_describe(finding->culprit, range.to_ns).text,
				  format_size(most_bytes).text);
}

void describe_memory(const struct part *part, const struct known_function *row,
		     struct finding *finding)
{
	bool is_high = finding->mechanism == MECHANISM_MEMORY_THROTTLED;
	if (row->object) {
		finding_set_object(finding, "%s", row->object);
		blame_growth(part, "/", finding);
		return;
	}

	struct bracket limited = limits_find(part->timeline, part->thread, part->range,
					     is_high ? score_high : score_max, NULL);
	const char *path = limited.first ? limited.last->cgroup->path
					 : thread_cgroup(part->thread, part->range.to_ns);
	finding_set_object(finding, "%s", path);
	for (const struct reading *item = limited.first; item && item <= limited.last; item++) {
		uint64_t bytes =
			is_high ? item->cgroup->memory_high_bytes : item->cgroup->memory_max_bytes;
		if (bytes == 0)
			continue;
		finding_cite(finding, "The cgroup %s has a memory.%s of %s.", path,
			     is_high ? "high" : "max", format_size(bytes).text);
		break;
	}
	if (!is_high)
		blame_growth(part, path, finding);
	finding->culprit = finding->culprit ?: part->thread;
}

int detect_memory_sleep(struct part *part, struct error *err)
{
	struct finding finding =
		part_describe_sleep(part, part->longest->mechanism, CONFIDENCE_CERTAIN);
	describe_memory(part, classify_place(part->timeline, part->longest), &finding);
	part_claim(part, &finding);
	return 0;
}
