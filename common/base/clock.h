/* Every time in a trace is CLOCK_BOOTTIME, in nanoseconds. */
#pragma once

#include <time.h>

#include "common/base/macros.h"

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_boot_ns(void)
{
	return clock_read_ns(CLOCK_BOOTTIME);
}

/* a - b, or 0 where that would be negative. */
static inline uint64_t clock_minus(uint64_t a_ns, uint64_t b_ns)
{
	return a_ns > b_ns ? a_ns - b_ns : 0;
}
