/* Guests do not wake from a suspend, so one is acted here by moving the boot clock's offset. */
#include "common/base/clock.h"
#include "daemon/perf/perf_clock.h"
#include "tests/unit/unit.h"

#define SUSPEND_NS (3600 * NS_PER_S)

static void samples_stay_on_their_side_of_a_suspend(void **state)
{
	uint64_t before_ns = clock_monotonic_ns();
	struct perf_clock clock = perf_clock_start();
	uint64_t before_boot_ns = perf_clock_to_boot_ns(&clock, before_ns);
	uint64_t around_ns = clock.compared_ns + 1;

	clock_own_offsets.boot_ns -= SUSPEND_NS;
	perf_clock_follow(&clock);
	uint64_t after_ns = clock_monotonic_ns();
	perf_clock_follow(&clock);

	assert_int_equal(perf_clock_to_boot_ns(&clock, before_ns), before_boot_ns);
	assert_in_range(perf_clock_to_boot_ns(&clock, after_ns),
			before_boot_ns + SUSPEND_NS - NS_PER_S, clock_boot_ns());
	assert_true(perf_clock_is_in_doubt(&clock, around_ns));
	assert_false(perf_clock_is_in_doubt(&clock, before_ns));
	assert_false(perf_clock_is_in_doubt(&clock, after_ns));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_stay_on_their_side_of_a_suspend),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
