/*
 * Every time in a trace is the kernel's own CLOCK_BOOTTIME, in nanoseconds. A time namespace shifts
 * the clocks that a process reads, and its timers, but not the stamps of ftrace, BPF and perf.
 */
#pragma once

#include <time.h>

#include "common/base/macros.h"

/* What a time namespace adds to the kernel's clocks. A negative offset wraps. */
struct clock_offsets {
	uint64_t boot_ns, monotonic_ns;
};

/* Those of a process, or with 0 our own. False if it has gone, or the kernel has no such file. */
bool clock_read_offsets(int32_t pid, struct clock_offsets *ret);

/* Our own: zeros, unless main() has read them before it started any thread. */
extern struct clock_offsets clock_own_offsets;

/* As this process sees the clock, which is what timers and timed waits go by. */
static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/* These two are the kernel's own. */
static inline uint64_t clock_boot_ns(void)
{
	return clock_read_ns(CLOCK_BOOTTIME) - clock_own_offsets.boot_ns;
}

static inline uint64_t clock_monotonic_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC) - clock_own_offsets.monotonic_ns;
}

/* That long from now, for a timed wait on CLOCK_MONOTONIC. */
static inline struct timespec clock_deadline(uint64_t wait_ns)
{
	uint64_t at_ns = clock_read_ns(CLOCK_MONOTONIC) + wait_ns;
	return (struct timespec){ (time_t)(at_ns / NS_PER_S), (long)(at_ns % NS_PER_S) };
}

/* a - b, or 0 where that would be negative. */
static inline uint64_t clock_minus(uint64_t a_ns, uint64_t b_ns)
{
	return a_ns > b_ns ? a_ns - b_ns : 0;
}

/* A trace's time, in the microseconds of an absolute timer on CLOCK_BOOTTIME; never early. */
static inline uint64_t clock_timer_us(uint64_t ts_ns)
{
	uint64_t ahead_ns = clock_minus(ts_ns, clock_boot_ns());
	return clock_read_ns(CLOCK_BOOTTIME) / NS_PER_US + ahead_ns / NS_PER_US + 2;
}
