/* WHEN: a moment as people type it, before it is tied to a trace or a session. */
#pragma once

#include "common/base/error.h"

struct when {
	enum {
		WHEN_AFTER_START, /* +1.5s */
		WHEN_BEFORE_END, /* -10min */
		WHEN_TIME_OF_DAY, /* 03:02:10, as the time since local midnight */
		WHEN_REALTIME, /* RFC 3339; local time if it names no zone */
	} kind;
	uint64_t ns;
};

_must_check_ int when_parse(const char *text, struct when *ret, struct error *err);

/* The wall-clock time at which that time of day last came, at or before `latest_realtime_ns`. */
uint64_t when_time_of_day(uint64_t since_midnight_ns, uint64_t latest_realtime_ns);

/*
 * WHEN where there is no trace, as a wall-clock time: -10min counts from `now_ns`, and a time of
 * day is the last such moment up to `latest_ns`.
 */
_must_check_ int when_parse_wall(const char *text, uint64_t now_ns, uint64_t latest_ns,
				 uint64_t *ret_ns, struct error *err);

/* How much time a WHEN stands for: "03:02" is all of that minute, and "03:02:10" of that second. */
uint64_t when_width_ns(const char *text);

struct moment_text {
	char text[32];
};

/* "2030-01-31 03:02:10", in local time. */
struct moment_text format_moment(uint64_t realtime_ns);
