#include "common/trace/wall_clock.h"

#include <string.h>

#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/search.h"

#define DATED_FROM_NS (12 * 3600 * NS_PER_S)

static uint64_t magnitude(int64_t ns)
{
	return ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
}

bool clock_readings_agree(struct clock_reading a, struct clock_reading b, uint64_t within_ns)
{
	return magnitude(clock_readings_lead_ns(a, b)) <= within_ns;
}

bool wall_clock_equal(struct wall_clock a, struct wall_clock b)
{
	return a.n_readings == b.n_readings &&
	       (a.n_readings == 0 ||
		memcmp(a.readings, b.readings, a.n_readings * sizeof(*a.readings)) == 0);
}

/* ns + plus_ns - minus_ns, within what the type holds. */
static uint64_t shift(uint64_t ns, uint64_t plus_ns, uint64_t minus_ns)
{
	if (plus_ns < minus_ns)
		return clock_minus(ns, minus_ns - plus_ns);
	return ns + MIN(plus_ns - minus_ns, UINT64_MAX - ns);
}

static uint64_t to_wall(struct clock_reading reading, uint64_t ts_ns)
{
	return shift(ts_ns, reading.realtime_ns, reading.boot_ns);
}

static uint64_t to_boot(struct clock_reading reading, uint64_t realtime_ns)
{
	return shift(realtime_ns, reading.boot_ns, reading.realtime_ns);
}

/* The first moment for which the reading after this one holds. */
static uint64_t end_of(const struct clock_reading *reading)
{
	return reading[0].boot_ns / 2 + reading[1].boot_ns / 2 + 1;
}

uint64_t wall_clock_realtime_ns(struct wall_clock clock, uint64_t ts_ns)
{
	if (clock.n_readings == 0)
		return ts_ns;
	size_t n = count_leading(i, clock.n_readings - 1, end_of(&clock.readings[i]) <= ts_ns);
	return to_wall(clock.readings[n], ts_ns);
}

bool wall_clock_next_stretch(struct wall_clock clock, size_t *at, struct clock_stretch *ret)
{
	if (*at >= MAX(clock.n_readings, 1))
		return false;
	*ret = (struct clock_stretch){ TIME_RANGE_ALL };
	size_t first = (*at)++;
	if (clock.n_readings == 0)
		return true;

	ret->reading = clock.readings[first];
	while (*at < clock.n_readings &&
	       clock_readings_agree(ret->reading, clock.readings[*at], NS_PER_US))
		++*at;
	if (first > 0)
		ret->range.from_ns = end_of(&clock.readings[first - 1]);
	if (*at < clock.n_readings)
		ret->range.to_ns = end_of(&clock.readings[*at - 1]);
	return true;
}

uint64_t wall_clock_boot_ns(struct wall_clock clock, uint64_t realtime_ns)
{
	uint64_t shown_ns = UINT64_MAX, passed_ns = UINT64_MAX;
	struct clock_stretch stretch;
	for (size_t at = 0; wall_clock_next_stretch(clock, &at, &stretch);) {
		uint64_t ts_ns = to_boot(stretch.reading, realtime_ns);
		if (time_range_has(stretch.range, ts_ns))
			shown_ns = ts_ns;
		else if (ts_ns < stretch.range.from_ns)
			passed_ns = MIN(passed_ns, stretch.range.from_ns);
	}
	return shown_ns != UINT64_MAX ? shown_ns : passed_ns;
}

static void widen(struct time_range *range, uint64_t from_ns, uint64_t to_ns)
{
	range->from_ns = MIN(range->from_ns, from_ns);
	range->to_ns = MAX(range->to_ns, to_ns);
}

struct time_range wall_clock_shown(struct wall_clock clock, struct time_range moments)
{
	struct time_range shown = { UINT64_MAX, 0 };
	struct clock_stretch stretch;
	for (size_t at = 0; wall_clock_next_stretch(clock, &at, &stretch);) {
		uint64_t from_ns = MAX(moments.from_ns, stretch.range.from_ns);
		uint64_t to_ns = MIN(moments.to_ns, stretch.range.to_ns);
		if (from_ns < to_ns)
			widen(&shown, from_ns ? to_wall(stretch.reading, from_ns) : 0,
			      to_wall(stretch.reading, to_ns));
	}
	return shown;
}

struct time_range wall_clock_showing(struct wall_clock clock, struct time_range shown)
{
	struct time_range moments = { UINT64_MAX, 0 };
	struct clock_stretch stretch;
	for (size_t at = 0; wall_clock_next_stretch(clock, &at, &stretch);) {
		uint64_t from_ns =
			MAX(to_boot(stretch.reading, shown.from_ns), stretch.range.from_ns);
		uint64_t to_ns = MIN(to_boot(stretch.reading, shown.to_ns), stretch.range.to_ns);
		if (from_ns < to_ns)
			widen(&moments, from_ns, to_ns);
	}
	return moments;
}

bool wall_clock_next_step(struct wall_clock clock, size_t *at, struct clock_step *ret)
{
	while (*at + 1 < clock.n_readings) {
		const struct clock_reading *pair = &clock.readings[(*at)++];
		if (!clock_readings_agree(pair[0], pair[1], CLOCK_STEP_MIN_NS)) {
			*ret = (struct clock_step){ end_of(pair), pair[0], pair[1] };
			return true;
		}
	}
	return false;
}

bool wall_clock_find_step(struct wall_clock clock, struct time_range moments,
			  struct clock_step *ret)
{
	for (size_t at = 0; wall_clock_next_step(clock, &at, ret);)
		if (time_range_has(moments, ret->at_ns))
			return true;
	return false;
}

struct reading_text {
	char text[48];
};

static struct reading_text format_reading(uint64_t realtime_ns, bool with_date)
{
	time_t seconds = (time_t)(realtime_ns / NS_PER_S);
	struct tm local = { 0 };
	localtime_r(&seconds, &local);
	struct reading_text shown;
	size_t at = strftime(shown.text, sizeof(shown.text), with_date ? "%F %T" : "%T", &local);
	snprintf(shown.text + at, sizeof(shown.text) - at, ".%03u",
		 (unsigned)(realtime_ns % NS_PER_S / NS_PER_MS));
	return shown;
}

struct clock_step_text clock_step_size(const struct clock_step *step)
{
	int64_t lead_ns = clock_readings_lead_ns(step->before, step->after);
	struct clock_step_text said;
	snprintf(said.text, sizeof(said.text), "%s by %s", lead_ns > 0 ? "forward" : "back",
		 format_time(magnitude(lead_ns)).text);
	return said;
}

struct clock_step_text clock_step_describe(const struct clock_step *step)
{
	int64_t lead_ns = clock_readings_lead_ns(step->before, step->after);
	bool with_date = magnitude(lead_ns) >= DATED_FROM_NS;
	bool is_exact = step->after.boot_ns - step->before.boot_ns <= NS_PER_MS;
	struct clock_step_text said;
	snprintf(said.text, sizeof(said.text), "the clock was set %s, %s %s %s %s",
		 clock_step_size(step).text, is_exact ? "from" : "at some moment after it showed",
		 format_reading(step->before.realtime_ns, with_date).text,
		 is_exact ? "to" : "and before it showed",
		 format_reading(step->after.realtime_ns, with_date).text);
	return said;
}
