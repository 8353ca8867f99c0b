/* WHEN: a moment as people type it. moment.h ties it to a trace or a host. */
#pragma once

#include "common/base/error.h"

struct when {
	enum {
		WHEN_AFTER_START, /* +1.5s */
		WHEN_BEFORE_END, /* -10min */
		WHEN_TIME_OF_DAY, /* 03:02:10, as the time since local midnight */
		WHEN_REALTIME, /* RFC 3339; local time if it names no zone */
	} kind;
	uint64_t ns; /* of a local time that came twice, the second */
	uint64_t local_ns; /* of a date and time without a zone, as if that were UTC; or 0 */
	/* "03:02" stands for all of that minute, and "03:02:10" of that second. */
	uint64_t width_ns;
};

_must_check_ int when_parse(const char *text, struct when *ret, struct error *err);

/* That of a text which when_parse() accepts. */
uint64_t when_width_ns(const char *text);

/* Wall-clock times. A local time comes twice when daylight saving ends. */
struct when_instants {
	uint64_t items[2];
	size_t n_items;
	bool is_skipped; /* by the start of daylight saving, which is then the one item */
};

/* A time of day is taken on the local day of `near_realtime_ns`, and so many days later. */
struct when_instants when_instants(const struct when *when, uint64_t near_realtime_ns, int n_days);

struct wall_text {
	char text[48];
};

/* A wall-clock time as RFC 3339, for JSON. */
struct wall_text format_rfc3339(uint64_t realtime_ns);

struct moment_text {
	char text[32];
};

/* A trace without a wall clock gives the time since boot for it, which is never ten years. */
static inline bool when_is_since_boot(uint64_t realtime_ns)
{
	return realtime_ns / NS_PER_S < (uint64_t)10 * 365 * 24 * 3600;
}

/* "2030-01-31 03:02:10", in local time; or "boot + 12.500 s". */
struct moment_text format_moment(uint64_t realtime_ns);
