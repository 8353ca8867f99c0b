#include <stdlib.h>
#include <time.h>

#include "client/base/when.h"
#include "tests/unit/unit.h"

/* date -d 2030-01-31T03:02:10Z +%s */
#define MOMENT_NS (1896058930 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)

static void each_form_is_read(void **state)
{
	static const struct {
		const char *text;
		struct when when;
	} rows[] = {
		{ "+1.5s", { WHEN_AFTER_START, 1500 * NS_PER_MS } },
		{ "-10min", { WHEN_BEFORE_END, 600 * NS_PER_S } },
		{ "3:00", { WHEN_TIME_OF_DAY, 3 * HOUR_NS } },
		{ "00:00:01.25", { WHEN_TIME_OF_DAY, 1250 * NS_PER_MS } },
		{ "2030-01-31T03:02:10Z", { WHEN_REALTIME, MOMENT_NS } },
		{ "2030-01-31T08:32:10.000000007+05:30", { WHEN_REALTIME, MOMENT_NS + 7 } },
		{ "2030-01-30T22:02:10-05:00", { WHEN_REALTIME, MOMENT_NS } },
		{ "2030-01-31T08:32:10+0530", { WHEN_REALTIME, MOMENT_NS } },
		{ "2030-01-31 05:02:10", { WHEN_REALTIME, MOMENT_NS } },
	};
	array_foreach(row, rows) {
		struct when when;
		assert_ok(when_parse(row->text, &when, &err));
		assert_int_equal(when.kind, row->when.kind);
		assert_int_equal(when.ns, row->when.ns);
	}
}

static void what_is_no_moment_is_refused(void **state)
{
	static const char *const texts[] = { "",
					     "10s",
					     "24:00",
					     "03:02:10 pm",
					     "2030-01-31",
					     "2030-02-30T00:00:00Z",
					     "2030-00-01T00:00:00Z",
					     "2030-01-31T03:02:10CET" };
	struct when when;
	array_foreach(text, texts)
		assert_refused(when_parse(*text, &when, &err), "is not a moment");
	assert_refused(when_parse("-10m", &when, &err), "ambiguous");
}

int main(void)
{
	setenv("TZ", "EET-2", true);
	tzset();
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_is_read),
		cmocka_unit_test(what_is_no_moment_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
