/*
 * Notes each time that the wall clock is set. The kernel wakes the daemon for it, and a step that
 * happens while the daemon is away or held up is known only to lie in that time. Zero-initialise.
 * It is plain data, so a copy serves another thread.
 */
#pragma once

#include <systemd/sd-event.h>

#include "common/trace/wall_clock.h"
#include "protos/records.pb-c.h"

/* Past this, the oldest is forgotten. */
#define CLOCK_WATCH_STEPS_MAX 128
#define CLOCK_WATCH_READINGS_MAX (1 + 2 * CLOCK_WATCH_STEPS_MAX)

struct clock_watch {
	/* The first, and then two for each step. */
	struct clock_reading readings[CLOCK_WATCH_READINGS_MAX];
	size_t n_readings;
	uint64_t seen_ns; /* the last of them held until then */
	uint64_t adopted_ns; /* the same, for the readings that an earlier daemon left */
	uint64_t n_changes;
};

/* Reads the clock now, and whenever it is set, for as long as the loop lives. */
_must_check_ int clock_watch_start(struct clock_watch *watch, sd_event *loop);
/* Notes that the loop is running, so that a step which comes soon has an exact moment. */
void clock_watch_tick(struct clock_watch *watch);

static inline struct wall_clock clock_watch_clock(const struct clock_watch *watch)
{
	return (struct wall_clock){ watch->readings, watch->n_readings };
}

/* All the clocks now, and at a moment of the past. */
Tracedd__Clocks clock_watch_clocks_now(void);
Tracedd__Clocks clock_watch_clocks_at(const struct clock_watch *watch, uint64_t ts_ns);

/* Appends each reading as a Clocks message with this tag. */
void clock_watch_store(const struct clock_watch *watch, uint32_t tag, struct buffer *out);
/* Reads such messages into a watch of its own. Leaves it empty if they make no sense. */
void clock_watch_load(struct clock_watch *ret, Tracedd__Clocks *const *stored, size_t n_stored);
/* Goes on from an earlier daemon's readings, which held until `seen_ns`, unless it has later ones.
 */
void clock_watch_adopt(struct clock_watch *watch, const struct clock_watch *earlier,
		       uint64_t seen_ns);
