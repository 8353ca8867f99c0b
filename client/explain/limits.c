#include "client/explain/limits.h"

#include <limits.h>

#include "common/base/clock.h"
#include "common/base/search.h"
#include "common/base/text.h"

/* A throttle is recorded as it ends, which is before its thread runs or very soon after. */
#define UNTHROTTLE_SLACK_NS (2 * NS_PER_MS)
/* A shorter wait is not worth looking up. */
#define THROTTLE_MIN_NS NS_PER_MS
/* Where only cpu.stat is known: the share of the time that must have been throttled. */
#define THROTTLED_PERCENT 25

struct bracket bracket_of(const struct series *series, struct time_range range)
{
	return (struct bracket){ series_before(series, range.from_ns),
				 series_after(series, range.to_ns) };
}

bool cgroup_contains(const char *cgroup, const char *path)
{
	const char *rest = text_after(path, cgroup);
	return *cgroup && rest && (!*rest || *rest == '/' || text_equal(cgroup, "/"));
}

const struct reading *incidents_from(const struct timeline *timeline, uint64_t ts_ns)
{
	const struct series *all = &timeline->evidence->incidents;
	return all->n ? all->items + count_leading(i, all->n, all->items[i].ts_ns < ts_ns) : NULL;
}

bool limits_saw_retransmit(const struct timeline *timeline, struct time_range range)
{
	const struct reading *end = incidents_from(timeline, range.to_ns);
	for (const struct reading *item = incidents_from(timeline, range.from_ns); item < end;
	     item++)
		if (*item->incident->peer)
			return true;
	return false;
}

struct bracket limits_find(const struct timeline *timeline, const struct thread *thread,
			   struct time_range range,
			   uint64_t (*score)(struct bracket bracket, const void *userdata),
			   const void *userdata)
{
	char path[PATH_MAX];
	text_copy(path, sizeof(path), thread_cgroup(thread, range.to_ns));
	struct bracket best = { 0 };
	uint64_t best_score = 0;
	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		struct bracket bracket =
			bracket_of(series_find(&timeline->evidence->cgroups, path), range);
		uint64_t own = bracket.first ? score(bracket, userdata) : 0;
		if (own > best_score) {
			best_score = own;
			best = bracket;
		}
	}
	return best;
}

static uint64_t score_throttling(struct bracket bracket, const void *userdata)
{
	uint64_t throttled_ns = bracket_rise(bracket, cgroup->cpu_throttled_ns);
	return percent(throttled_ns, bracket_ns(bracket)) >= THROTTLED_PERCENT ? throttled_ns : 0;
}

struct cpu_throttling limits_cpu_throttled(const struct timeline *timeline, const struct step *wait)
{
	const struct interval *interval = &wait->interval;
	struct cpu_throttling found = { 0 };
	if (step_ns(wait) < THROTTLE_MIN_NS || interval->realtime)
		return found;

	const char *own = thread_cgroup(interval->thread, interval->to_ns);
	const struct reading *end = incidents_from(timeline, interval->to_ns + UNTHROTTLE_SLACK_NS);
	for (const struct reading *item = incidents_from(timeline, interval->from_ns); item < end;
	     item++) {
		const Tracedd__Incident *incident = item->incident;
		if (incident->kind != TRACEDD__INCIDENT_KIND__INCIDENT_CPU_THROTTLED ||
		    !cgroup_contains(incident->cgroup, own))
			continue;
		struct time_range held = { clock_minus(item->ts_ns, incident->duration_ns),
					   item->ts_ns };
		found.throttled_ns += range_ns(range_overlap(held, step_range(wait)));
		found.cgroup = incident->cgroup;
	}
	found.throttled_ns = MIN(found.throttled_ns, step_ns(wait));
	if (found.throttled_ns > step_ns(wait) / 2)
		return found;

	/* The throttle had not ended when the file was cut, or the kernel gives only totals. */
	struct bracket counted =
		limits_find(timeline, interval->thread, step_range(wait), score_throttling, NULL);
	if (counted.first && bracket_rise(counted, cgroup->cpu_throttled_ns) > step_ns(wait) / 2)
		return (struct cpu_throttling){ step_ns(wait), counted.last->cgroup->path };
	return found;
}
