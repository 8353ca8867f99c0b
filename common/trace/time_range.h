/* A stretch of trace time. Adjacent ranges share no moment. */
#pragma once

#include "common/base/macros.h"

struct time_range {
	uint64_t from_ns; /* included */
	uint64_t to_ns; /* excluded */
};

#define TIME_RANGE_ALL ((struct time_range){ 0, UINT64_MAX })

static inline bool time_range_has(struct time_range range, uint64_t ts_ns)
{
	return ts_ns >= range.from_ns && ts_ns < range.to_ns;
}

/* Whether any moment from `first_ns` to `last_ns`, both included, lies in the range. */
static inline bool time_range_touches(struct time_range range, uint64_t first_ns, uint64_t last_ns)
{
	return last_ns >= range.from_ns && first_ns < range.to_ns && range.from_ns < range.to_ns;
}

/* The moments that are in both, which may be none. */
static inline struct time_range time_range_overlap(struct time_range a, struct time_range b)
{
	return (struct time_range){ MAX(a.from_ns, b.from_ns), MIN(a.to_ns, b.to_ns) };
}
