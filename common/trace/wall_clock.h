/*
 * What the wall clock showed at each moment of the boot clock. Slewing moves both alike, so their
 * distance changes only when the wall clock is set. Each reading holds up to halfway to the next,
 * and a step whose moment is known is two readings a nanosecond apart.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/trace/time_range.h"

/* Beyond the jitter of reading two clocks one after the other. */
#define CLOCK_STEP_MIN_NS (10 * NS_PER_MS)

struct clock_reading {
	uint64_t boot_ns, realtime_ns;
};

/* Borrows its readings, which are in time order. Without any, it shows the boot clock. */
struct wall_clock {
	const struct clock_reading *readings;
	size_t n_readings;
};

/* A time in which the clock was not set. The first begins at 0, and the last never ends. */
struct clock_stretch {
	struct time_range range;
	struct clock_reading reading;
};

struct clock_step {
	uint64_t at_ns; /* the first moment that is shown by the new clock */
	struct clock_reading before, after;
};

/* How far the second reading's clock is ahead of the first's. */
static inline int64_t clock_readings_lead_ns(struct clock_reading from, struct clock_reading to)
{
	return (int64_t)((to.realtime_ns - to.boot_ns) - (from.realtime_ns - from.boot_ns));
}

bool clock_readings_agree(struct clock_reading a, struct clock_reading b, uint64_t within_ns);

bool wall_clock_equal(struct wall_clock a, struct wall_clock b);

uint64_t wall_clock_realtime_ns(struct wall_clock clock, uint64_t ts_ns);
/* The last moment at which it showed that time, or else the one at which it jumped over it. */
uint64_t wall_clock_boot_ns(struct wall_clock clock, uint64_t realtime_ns);

/* The least range that holds all that it showed in those moments; and the other way round. */
struct time_range wall_clock_shown(struct wall_clock clock, struct time_range moments);
struct time_range wall_clock_showing(struct wall_clock clock, struct time_range shown);

/* Start both with *at = 0. */
bool wall_clock_next_stretch(struct wall_clock clock, size_t *at, struct clock_stretch *ret);
bool wall_clock_next_step(struct wall_clock clock, size_t *at, struct clock_step *ret);

/* The first step in those moments, if there is one. */
bool wall_clock_find_step(struct wall_clock clock, struct time_range moments,
			  struct clock_step *ret);

struct clock_step_text {
	char text[192];
};

/* "forward by 10 min" */
struct clock_step_text clock_step_size(const struct clock_step *step);
/* "the clock was set forward by 10 min, from 03:02:10.120 to 03:12:10.120", in local time. */
struct clock_step_text clock_step_describe(const struct clock_step *step);
