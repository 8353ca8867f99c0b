#include "daemon/perf/perf_clock.h"

#include "common/base/clock.h"

/* Anything less is the jitter of reading two clocks. */
#define SUSPEND_MIN_NS NS_PER_MS

struct perf_clock perf_clock_start(void)
{
	/* Being preempted between the readings can only make the difference too small. */
	struct perf_clock clock = { .compared_ns = clock_monotonic_ns() };
	for (int i = 0; i < 3; i++) {
		uint64_t boot_ns = clock_boot_ns();
		uint64_t difference_ns = clock_minus(boot_ns, clock_monotonic_ns());
		clock.boot_minus_monotonic_ns = MAX(clock.boot_minus_monotonic_ns, difference_ns);
	}
	return clock;
}

void perf_clock_follow(struct perf_clock *clock)
{
	struct perf_clock now = perf_clock_start();
	now.suspended_ns = clock_minus(now.boot_minus_monotonic_ns, clock->boot_minus_monotonic_ns);
	now.suspend_from_ns = clock->compared_ns;
	now.suspend_to_ns = clock_monotonic_ns();
	if (now.suspended_ns > SUSPEND_MIN_NS)
		*clock = now;
	clock->compared_ns = now.compared_ns;
}

uint64_t perf_clock_to_boot_ns(const struct perf_clock *clock, uint64_t time_ns)
{
	return time_ns + clock->boot_minus_monotonic_ns -
	       (time_ns <= clock->suspend_from_ns ? clock->suspended_ns : 0);
}

bool perf_clock_is_in_doubt(const struct perf_clock *clock, uint64_t time_ns)
{
	return time_ns > clock->suspend_from_ns && time_ns < clock->suspend_to_ns;
}
