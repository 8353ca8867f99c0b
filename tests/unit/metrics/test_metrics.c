#include "tests/unit/unit.h"

#include "daemon/core/exposition.h"
#include "daemon/metrics/unit_table.h"

struct fixture {
	struct unit_table table;
	struct unit_counts counts[UNIT_SLOTS];
	struct buffer out;
};

static int set_up(void **state)
{
	struct fixture *fixture = *state = calloc(1, sizeof(*fixture));
	unit_table_init(&fixture->table, fixture->counts);
	return 0;
}

static int tear_down(void **state)
{
	buffer_deinit(&((struct fixture *)*state)->out);
	free(*state);
	return 0;
}

static uint32_t slot_of_unit(struct fixture *fixture, unsigned number, uint64_t now_ns)
{
	char path[64];
	snprintf(path, sizeof(path), "/system.slice/u%u.service", number);
	return unit_table_slot(&fixture->table, path, NULL, now_ns);
}

static size_t count_in_metrics(struct fixture *fixture, const char *words)
{
	buffer_clear(&fixture->out);
	unit_table_put(&fixture->table, &fixture->out);
	size_t n = 0;
	const char *text = buffer_text(&fixture->out), *end = text + fixture->out.size;
	for (const char *at = text; at < end; at++)
		n += *at == *words && strncmp(at, words, strlen(words)) == 0;
	return n;
}

static void a_label_cannot_end_its_quotes_or_its_line(void **state)
{
	struct buffer *out = &((struct fixture *)*state)->out;
	exposition_sample(out, "m", LABELS("a", "x\"} 1\n\xff\x1b", "b", ""), 123456789012345);
	assert_string_equal(buffer_text(out),
			    "m{a=\"x\\\"} 1\\\\n\\\\xff\\\\x1b\",b=\"\"} 123456789012345\n");
}

static void series_are_bounded_however_many_units_there_are(void **state)
{
	struct fixture *fixture = *state;
	for (unsigned i = 0; i < 1000; i++) {
		struct unit_counts *waited = &fixture->counts[slot_of_unit(fixture, i, 1)];
		waited->waits[0] = waited->waited_ns = 1;
		array_foreach(behind_ns, waited->behind_ns)
			*behind_ns = 1;
	}
	assert_int_equal(slot_of_unit(fixture, 999, 1), SLOT_OTHER);
	size_t n_units = UNIT_SLOTS - SLOT_FIRST_UNIT + 1;
	assert_int_equal(count_in_metrics(fixture, "{unit="),
			 n_units * (UNIT_BUCKETS + 2 + UNIT_TABLE_HOLDERS_SHOWN));
}

static void a_slot_outlasts_a_restart_and_is_clean_when_reused(void **state)
{
	struct fixture *fixture = *state;
	uint32_t first = slot_of_unit(fixture, 1, 0);
	assert_int_equal(unit_table_slot(&fixture->table, "/system.slice/u1.service/sub", NULL, 0),
			 first);
	fixture->counts[first].waited_ns = fixture->counts[SLOT_KERNEL].behind_ns[first] = 5;

	unit_table_age(&fixture->table, UNIT_TABLE_KEEP_NS);
	assert_int_equal(count_in_metrics(fixture, "_sum{unit=\"u1.service\"} 5e-09"), 1);
	unit_table_age(&fixture->table, UNIT_TABLE_KEEP_NS + 1);
	assert_int_equal(slot_of_unit(fixture, 2, UNIT_TABLE_KEEP_NS), first);
	assert_int_equal(fixture->counts[first].waited_ns, 0);
	assert_int_equal(fixture->counts[SLOT_KERNEL].behind_ns[first], 0);
}

static void a_new_bully_displaces_those_of_long_ago(void **state)
{
	struct fixture *fixture = *state;
	struct unit_counts *victim = &fixture->counts[SLOT_KERNEL];
	victim->waited_ns = 1;
	for (unsigned i = 0; i < UNIT_TABLE_HOLDERS_SHOWN; i++)
		victim->behind_ns[slot_of_unit(fixture, i, 0)] = 1000 * NS_PER_S;
	for (unsigned minute = 0; minute < 30; minute++)
		unit_table_age(&fixture->table, 0);

	victim->behind_ns[slot_of_unit(fixture, 99, 0)] = NS_PER_S;
	assert_int_equal(count_in_metrics(fixture, "holder=\"u99.service\"} 1\n"), 1);
}

#define with_fixture(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		with_fixture(a_label_cannot_end_its_quotes_or_its_line),
		with_fixture(series_are_bounded_however_many_units_there_are),
		with_fixture(a_slot_outlasts_a_restart_and_is_clean_when_reused),
		with_fixture(a_new_bully_displaces_those_of_long_ago),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
