/* Choosing the PMU of a hybrid CPU, from a made-up folder in the layout of sysfs. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/perf/sample_event.h"
#include "tests/unit/unit.h"

static void check(const char *name, const char *fixture, unsigned cpu, uint32_t type,
		  uint64_t config)
{
	char folder[4096];
	snprintf(folder, sizeof(folder), "%s/tests/fixtures/%s", getenv("TRACEDD_SOURCE"), fixture);
	struct sample_event event;
	assert_ok(sample_event_find(name, &event, &err));
	struct perf_event_attr attributes = perf_attributes(event.type, event.config);
	perf_attributes_choose_pmu(&attributes, folder, cpu);
	assert_int_equal(attributes.type, type);
	assert_int_equal(attributes.config, config);
}

static void each_kind_of_core_gets_its_own_pmu(void **state)
{
	check("r1a8", "hybrid-pmus", 3, 4, 0x1a8);
	check("r1a8", "hybrid-pmus", 4, 10, 0x1a8);
	check("instructions", "hybrid-pmus", 5, PERF_TYPE_HARDWARE,
	      UINT64_C(10) << 32 | PERF_COUNT_HW_INSTRUCTIONS);
}

static void other_events_and_machines_are_left_alone(void **state)
{
	check("page-faults", "hybrid-pmus", 4, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
	check("r1a8", "", 4, PERF_TYPE_RAW, 0x1a8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_core_gets_its_own_pmu),
		cmocka_unit_test(other_events_and_machines_are_left_alone),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
