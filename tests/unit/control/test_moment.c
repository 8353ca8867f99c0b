#include <stdlib.h>
#include <time.h>

#include "client/base/moment.h"
#include "tests/unit/unit.h"

#define S ((int64_t)NS_PER_S)
#define MINUTE (60 * S)
#define HOUR (60 * MINUTE)
/* TZ=Europe/Berlin date -d '2030-01-31 03:02:00' +%s */
#define WINTER (1896055320 * S)
/* zdump -v Europe/Berlin: 02:00 becomes 03:00, and 03:00 becomes 02:00. */
#define SAVING_BEGINS (1901149200 * S)
#define SAVING_ENDS (1919293200 * S)
#define START (1000 * HOUR)

static struct moment_frame host_at(int64_t now_ns)
{
	return (struct moment_frame){ .end_ns = (uint64_t)now_ns, .is_host = true };
}

/* A minute from 03:02:00, in the middle of which the clock is set. */
static struct moment_frame stepped_by(int64_t by_ns, struct clock_reading readings[static 2])
{
	readings[0] = (struct clock_reading){ START + 30 * S - 1, WINTER + 30 * S - 1 };
	readings[1] = (struct clock_reading){ START + 30 * S, (uint64_t)(WINTER + 30 * S + by_ns) };
	return (struct moment_frame){ { readings, 2 }, START, START + MINUTE };
}

static void assert_moment(struct moment_frame frame, const char *text, int64_t expected_ns)
{
	uint64_t ns;
	assert_ok(moment_find(&frame, text, &ns, &err));
	if (ns != (uint64_t)expected_ns)
		fail_msg("%s is off by %.9f s", text, (double)((int64_t)ns - expected_ns) / S);
}

static void assert_range(struct moment_frame frame, const char *from, const char *to,
			 int64_t from_ns, int64_t to_ns)
{
	struct time_range range;
	assert_ok(moment_find_range(&frame, from, to, &range, &err));
	assert_int_equal(range.from_ns, from_ns);
	assert_int_equal(range.to_ns, to_ns);
}

static void a_time_of_day_is_the_last_that_came_or_one_that_is_about_to(void **state)
{
	assert_moment(host_at(WINTER), "03:02", WINTER);
	assert_moment(host_at(WINTER), "03:02:10", WINTER + 10 * S);
	assert_moment(host_at(WINTER), "03:12", WINTER + 10 * MINUTE - 24 * HOUR);
	assert_range(host_at(WINTER), "03:00", "03:30", WINTER - 2 * MINUTE, WINTER + 28 * MINUTE);
	assert_range(host_at(WINTER), "23:02", "01:02", WINTER - 4 * HOUR, WINTER - 2 * HOUR);
}

static void a_time_that_daylight_saving_repeats_is_the_last_that_came(void **state)
{
	struct moment_frame just_after = host_at(SAVING_ENDS + 3 * S);
	assert_moment(just_after, "02:59:55", SAVING_ENDS - 5 * S);
	assert_moment(just_after, "2030-10-27 02:59:55", SAVING_ENDS - 5 * S);
	assert_moment(just_after, "02:00:01", SAVING_ENDS + S);
	assert_moment(just_after, "02:00:10", SAVING_ENDS + 10 * S - HOUR);
	assert_range(just_after, "02:59:55", "02:00:02", SAVING_ENDS - 5 * S, SAVING_ENDS + 2 * S);

	struct moment_frame at_noon = host_at(SAVING_ENDS + 10 * HOUR);
	assert_moment(at_noon, "02:30", SAVING_ENDS + 30 * MINUTE);
	assert_moment(at_noon, "2030-10-27T02:30+02:00", SAVING_ENDS - 30 * MINUTE);
	assert_range(at_noon, "02:59", "02:01", SAVING_ENDS - MINUTE, SAVING_ENDS + MINUTE);
}

static void a_trace_settles_which_of_the_two_is_meant(void **state)
{
	struct moment_frame first = { .start_ns = SAVING_ENDS - HOUR, .end_ns = SAVING_ENDS - S };
	struct moment_frame second = { .start_ns = SAVING_ENDS, .end_ns = SAVING_ENDS + HOUR };
	static const char *const texts[] = { "02:30", "2030-10-27 02:30" };
	array_foreach(text, texts) {
		assert_moment(first, *text, SAVING_ENDS - 30 * MINUTE);
		assert_moment(second, *text, SAVING_ENDS + 30 * MINUTE);
	}
}

static void a_time_that_daylight_saving_skips_is_the_moment_of_the_jump(void **state)
{
	assert_moment(host_at(SAVING_BEGINS + MINUTE), "02:30", SAVING_BEGINS);
	assert_moment(host_at(SAVING_BEGINS + MINUTE), "01:59:52", SAVING_BEGINS - 8 * S);
}

static void either_clock_names_a_moment(void **state)
{
	struct clock_reading readings[2];
	struct moment_frame forward = stepped_by(10 * MINUTE, readings);
	assert_moment(forward, "03:02:10", START + 10 * S);
	assert_moment(forward, "03:12:10", START + 10 * S);
	assert_moment(forward, "03:02:40", START + 40 * S);
	assert_moment(forward, "03:12:40", START + 40 * S);
	assert_moment(forward, "03:07", START + 30 * S);
	assert_range(forward, "03:02:10", "03:12:40", START + 10 * S, START + 40 * S);

	struct moment_frame back = stepped_by(-10 * MINUTE, readings);
	assert_moment(back, "03:02:10", START + 10 * S);
	assert_moment(back, "2030-01-31T01:52:10Z", START + 10 * S);
	assert_moment(back, "03:02:40", START + 40 * S);
	assert_range(back, "03:02:10", "02:52:40", START + 10 * S, START + 40 * S);

	struct moment_frame years = stepped_by(-10000 * HOUR, readings);
	assert_moment(years, "03:02:10", START + 10 * S);
	assert_moment(years, "11:02:40", START + 40 * S);
}

static void a_minute_in_which_the_clock_is_set_begins_before_the_step(void **state)
{
	struct clock_reading readings[2];
	static const int64_t steps_ns[] = { 1000, -1000, 2 * S, -2 * S };
	array_foreach(step_ns, steps_ns) {
		assert_moment(stepped_by(*step_ns, readings), "03:02", START);
		assert_moment(stepped_by(*step_ns, readings), "2030-01-31T02:02Z", START);
	}
	assert_moment(stepped_by(-10 * MINUTE, readings), "02:52", START + 30 * S);
}

static void a_start_long_before_the_trace_leaves_the_end_in_it(void **state)
{
	struct clock_reading readings[2];
	assert_range(stepped_by(0, readings), "-2d", "03:02:10", START + MINUTE - 48 * HOUR,
		     START + 10 * S);
}

static void a_time_that_was_shown_wins_and_of_two_the_later(void **state)
{
	struct clock_reading readings[2];
	assert_moment(stepped_by(5 * S, readings), "03:02:20", START + 20 * S);
	assert_moment(stepped_by(5 * S, readings), "03:02:45", START + 40 * S);

	struct moment_frame back = stepped_by(-5 * S, readings);
	assert_moment(back, "03:02:27", START + 32 * S);
	assert_range(back, "03:02:28", "03:02:26", START + 28 * S, START + 31 * S);
}

static void a_second_meaning_is_never_another_days(void **state)
{
	struct clock_reading readings[2];
	struct moment_frame host = stepped_by(-10 * MINUTE, readings);
	host.start_ns = 0;
	host.is_host = true;
	uint64_t shown_ns = START + 10 * S - 10 * MINUTE;
	assert_moment(host, "02:52:10", (int64_t)shown_ns);
	assert_int_equal(moment_find_other(&host, "02:52:10", shown_ns), 10 * MINUTE);

	host = host_at(WINTER);
	assert_int_equal(moment_find_other(&host, "03:01", WINTER - MINUTE), 0);
	host = host_at(SAVING_ENDS + 10 * HOUR);
	assert_int_equal(moment_find_other(&host, "02:00", SAVING_ENDS), -HOUR);
}

static void a_range_that_runs_backwards_is_refused(void **state)
{
	struct clock_reading readings[2];
	struct moment_frame frames[] = { stepped_by(0, readings), host_at(WINTER + MINUTE) };
	struct time_range range;
	array_foreach(frame, frames)
		assert_refused(moment_find_range(frame, "03:02:20", "03:02:10", &range, &err),
			       "is not before");
}

int main(void)
{
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	tzset();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_time_of_day_is_the_last_that_came_or_one_that_is_about_to),
		cmocka_unit_test(a_time_that_daylight_saving_repeats_is_the_last_that_came),
		cmocka_unit_test(a_trace_settles_which_of_the_two_is_meant),
		cmocka_unit_test(a_time_that_daylight_saving_skips_is_the_moment_of_the_jump),
		cmocka_unit_test(either_clock_names_a_moment),
		cmocka_unit_test(a_minute_in_which_the_clock_is_set_begins_before_the_step),
		cmocka_unit_test(a_start_long_before_the_trace_leaves_the_end_in_it),
		cmocka_unit_test(a_time_that_was_shown_wins_and_of_two_the_later),
		cmocka_unit_test(a_second_meaning_is_never_another_days),
		cmocka_unit_test(a_range_that_runs_backwards_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
