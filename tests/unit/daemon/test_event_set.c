#include "tests/unit/unit.h"

#include "common/base/text.h"
#include "daemon/ftrace/throttle.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/source/event_set.h"

#define EVENTS \
	"sched:sched_waking\nsched:sched_switch\ntask:task_rename\nirq:softirq_entry\n" \
	"tracedd_0123456789abcdef_01234567:probe\n"

static void assert_selects(const char *pattern, const char *expected)
{
	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	_cleanup_buffer_ struct buffer names = { 0 };
	assert_ok(event_set_init_from(&selection, EVENTS, &err));
	assert_ok(event_set_add_pattern(&selection, pattern, NULL, &err));
	for (size_t i = 0; i < selection.n_events; i++)
		if (selection.events[i].selected)
			buffer_printf(&names, "%s ", selection.events[i].name);
	assert_string_equal(buffer_text(&names), expected);
}

static void every_spelling_of_a_pattern_works(void **state)
{
	assert_selects("sched/sched_switch", "sched_switch ");
	assert_selects("sched:sched_switch", "sched_switch ");
	assert_selects("sched_switch", "sched_switch ");
	assert_selects("sched", "sched_switch sched_waking ");
	assert_selects("*/*_w*,irq", "softirq_entry sched_waking ");
	assert_selects("t*", "task_rename ");
}

static void a_typo_gets_the_nearest_names(void **state)
{
	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	assert_ok(event_set_init_from(&selection, EVENTS, &err));
	assert_refused(event_set_add_pattern(&selection, "shed/sched_switch", NULL, &err),
		       "did you mean sched/sched_switch?");
	assert_refused(event_set_add_pattern(&selection, "irq,softirq", NULL, &err),
		       "irq/softirq_entry");
	assert_refused(event_set_add_pattern(&selection, "zzzzzz", NULL, &err),
		       "'zzzzzz'; `tracectl");
}

static void filters_on_one_event_are_alternatives(void **state)
{
	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	assert_ok(event_set_init_from(&selection, EVENTS, &err));
	const struct kernel_event *last = &selection.events[selection.n_events - 1];

	assert_ok(event_set_add_pattern(&selection, "task", "pid == 1", &err));
	assert_ok(event_set_add_pattern(&selection, "task_rename", "pid == 2", &err));
	assert_string_equal(last->filter, "(pid == 1) || (pid == 2)");
	assert_ok(event_set_add_pattern(&selection, "task", NULL, &err));
	assert_ok(event_set_add_pattern(&selection, "task", "pid == 3", &err));
	assert_null(last->filter);
}

static void a_huge_selection_is_refused(void **state)
{
	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	_cleanup_buffer_ struct buffer stars = { 0 };
	for (int i = 0; i < 3000; i++)
		buffer_put_text(&stars, "*,");
	assert_ok(event_set_init_from(&selection, EVENTS, &err));
	for (int i = 0; i < 8; i++)
		assert_ok(event_set_add_pattern(&selection, "task,task,task", "pid == 1", &err));
	assert_refused(event_set_add_pattern(&selection, "task", "pid == 1", &err),
		       "more than 8 filters");
	assert_refused(event_set_add_pattern(&selection, buffer_text(&stars), NULL, &err),
		       "more than 2048");
}

static void only_our_own_instance_names_pass(void **state)
{
	struct instance_name name = instance_name_of((uint8_t[INSTANCE_ID_BYTES]){ 1, 2, 3 });
	assert_true(instance_name_is_ours(name.text));
	name.text[10] ^= 1;
	assert_false(instance_name_is_ours(name.text));
	assert_false(instance_name_is_ours("tracedd_"));
	assert_false(instance_name_is_ours("tracedd_mine"));
}

static void a_pause_lasts_until_the_excess_is_paid_off(void **state)
{
	struct throttle throttle = { 0 };
	assert_false(throttle_update(&throttle, 1000, 1900, 1 * NS_PER_S));
	assert_true(throttle_update(&throttle, 1000, 5000, 2 * NS_PER_S));
	assert_true(throttle_update(&throttle, 1000, 5000, 3 * NS_PER_S));
	assert_false(throttle_update(&throttle, 1000, 5000, 4 * NS_PER_S));

	assert_true(throttle_update(&throttle, 1000, 100000000, 5 * NS_PER_S));
	assert_false(
		throttle_update(&throttle, 1000, 100000000, 5 * NS_PER_S + THROTTLE_PAUSE_MAX_NS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_of_a_pattern_works),
		cmocka_unit_test(a_typo_gets_the_nearest_names),
		cmocka_unit_test(filters_on_one_event_are_alternatives),
		cmocka_unit_test(a_huge_selection_is_refused),
		cmocka_unit_test(only_our_own_instance_names_pass),
		cmocka_unit_test(a_pause_lasts_until_the_excess_is_paid_off),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
