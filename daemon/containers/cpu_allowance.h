/*
 * Any user can make cgroups and fill their home with files, so work on those gets a share of a CPU,
 * with a second in hand for bursts. Zero it. One thread at a time.
 */
#pragma once

#include "common/base/clock.h"

#define CPU_ALLOWANCE_PERCENT 2
#define CPU_ALLOWANCE_BURST_NS NS_PER_S

struct cpu_allowance {
	uint64_t repaid_ns; /* when all that was spent will have been earned */
	uint64_t began_cpu_ns;
};

/* How long it is until more may be spent. */
static inline uint64_t cpu_allowance_wait_ns(const struct cpu_allowance *allowance)
{
	return clock_minus(allowance->repaid_ns,
			   clock_boot_ns() + CPU_ALLOWANCE_BURST_NS * 100 / CPU_ALLOWANCE_PERCENT);
}

static inline void cpu_allowance_begin(struct cpu_allowance *allowance)
{
	allowance->began_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static inline void cpu_allowance_end(struct cpu_allowance *allowance)
{
	uint64_t spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - allowance->began_cpu_ns;
	uint64_t now_ns = clock_boot_ns();
	allowance->repaid_ns =
		MAX(allowance->repaid_ns, now_ns) + spent_ns * 100 / CPU_ALLOWANCE_PERCENT;
}
