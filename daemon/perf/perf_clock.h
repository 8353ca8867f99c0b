/*
 * Turns perf's times, which are CLOCK_MONOTONIC, into a trace's. The two part only while the
 * machine is suspended, when perf's clock stands still.
 */
#pragma once

#include "common/base/macros.h"

struct perf_clock {
	uint64_t boot_minus_monotonic_ns, compared_ns;
	/* The last suspend lay somewhere between these two times, and took so long. */
	uint64_t suspend_from_ns, suspend_to_ns, suspended_ns;
};

struct perf_clock perf_clock_start(void);
/* Compares the clocks again. Call it before converting records that came since the last call. */
void perf_clock_follow(struct perf_clock *clock);

uint64_t perf_clock_to_boot_ns(const struct perf_clock *clock, uint64_t time_ns);
/* Whether that time could lie on either side of a suspend. It is converted as if after. */
bool perf_clock_is_in_doubt(const struct perf_clock *clock, uint64_t time_ns);
