#include "tests/unit/unit.h"

#include "daemon/triggers/event_record.h"
#include "daemon/triggers/on_save.h"

static struct rule parsed(const char *text)
{
	struct rule rule;
	assert_ok(rule_parse(text, &rule, &err));
	return rule;
}

static void each_kind_of_rule_parses(void **state)
{
	struct rule rule = parsed(" RunQ: 50ms ");
	assert_int_equal(rule.kind, RULE_RUNQ);
	assert_int_equal(rule.threshold_ns, 50 * NS_PER_MS);
	assert_string_equal(rule.text, "RunQ: 50ms");

	rule = parsed("blocked:2s:nginx");
	assert_int_equal(rule.kind, RULE_BLOCKED);
	assert_string_equal(rule.scope, "nginx.service");

	rule = parsed("psi:Memory:2.5%:/sys/fs/cgroup/a//b/");
	assert_string_equal(rule.subject, "memory");
	assert_true(rule.percent == 2.5);
	assert_string_equal(rule.scope, "/a/b");

	rule = parsed("event:block:block_rq_complete if error != 0 && rwbs ~ \"W:*\"");
	assert_string_equal(rule.subject, "block/block_rq_complete");
	assert_string_equal(rule.filter, "error != 0 && rwbs ~ \"W:*\"");

	assert_string_equal(parsed("unit-failed:db").subject, "db.service");
	assert_string_equal(parsed("unit-failed:web@*").subject, "web@*");

	rule = parsed("span:db::query:200ms");
	assert_string_equal(rule.subject, "db::query");
	assert_int_equal(rule.threshold_ns, 200 * NS_PER_MS);
}

static void bad_rules_are_refused_with_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "no known kind" },
		{ "slow:1s", "no known kind" },
		{ "runq", "incomplete" },
		{ "runq:5m", "for example" },
		{ "runq:10us", "at least" },
		{ "runq:1s:", "not the name of a unit" },
		{ "runq:1s:/a/../b", "'..'" },
		{ "psi:disk:20%", "cpu, io or memory" },
		{ "psi:cpu", "missing" },
		{ "psi:cpu:20", "percentage" },
		{ "psi:cpu:100%", "percentage" },
		{ "psi:cpu:nan%", "percentage" },
		{ "event:oom", "GROUP/NAME" },
		{ "event:sched/*", "wildcards" },
		{ "event:../../x", "GROUP/NAME" },
		{ "event:oom/mark_victim pid > 1", "'if FILTER'" },
		{ "event:oom/mark_victim if", "'if FILTER'" },
		{ "unit-failed:", "not the name of a unit" },
		{ "span:200ms", "name and a time" },
		{ "span:\xff:1s", "UTF-8" },
	};
	struct rule rule;
	array_foreach(row, cases)
		assert_refused(rule_parse((*row)[0], &rule, &err), (*row)[1]);

	char huge[RULE_TEXT_BYTES + 1] = "span:";
	memset(huge + strlen(huge), 'x', sizeof(huge) - strlen(huge) - 1);
	assert_refused(rule_parse(huge, &rule, &err), "the limit is 511");
}

static void a_scope_takes_in_what_is_below_it_and_no_namesake(void **state)
{
	assert_true(cgroup_scope_is("a.service", "/system.slice/a.service"));
	assert_true(cgroup_scope_is("cpu.service", "/system.slice/_cpu.service"));
	assert_false(cgroup_scope_is("a.service", "/system.slice/a.service/worker"));
	assert_true(cgroup_scope_covers("a.service", "/system.slice/a.service/worker"));
	assert_true(cgroup_scope_covers("system.slice", "/system.slice/a.service"));
	assert_false(cgroup_scope_covers("a.service", "/system.slice/aa.service"));
	assert_false(
		cgroup_scope_covers("a.service", "/user.slice/user@1.service/app.slice/a.service"));
	assert_true(cgroup_scope_covers("/a", "/a/b"));
	assert_false(cgroup_scope_covers("/a", "/ab"));
	assert_true(cgroup_scope_covers("/", "/ab"));
}

static void an_event_names_its_victim_and_reads_nothing_past_its_end(void **state)
{
	static const char text[] =
		"name: mark_victim\nID: 7\nformat:\n"
		"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
		"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
		"\tfield:int pid;\toffset:8;\tsize:4;\tsigned:1;\n"
		"\tfield:__data_loc char[] comm;\toffset:12;\tsize:4;\tsigned:0;\n"
		"\tfield:void * where;\toffset:16;\tsize:8;\tsigned:0;\n"
		"\tfield:short adj;\toffset:24;\tsize:2;\tsigned:1;\n\nprint fmt: \"\"\n";
	_cleanup_(format_freep) struct format *format = NULL;
	assert_ok(format_parse("oom", text, strlen(text), &format, &err));
	const uint8_t record[] = {
		[8] = 42, [12] = 26, 0, 4, 0, [24] = 0xfe, 0xff, 'h', 'o', 'g', 0
	};

	struct firing firing = { .tid = 1, .pid = 1 };
	event_record_describe(format, record, sizeof(record), &firing);
	assert_string_equal(firing.detail, "mark_victim pid=42 comm=hog adj=-2");
	assert_string_equal(firing.comm, "hog");
	assert_int_equal(firing.tid, 42);
	assert_int_equal(firing.pid, 0);

	event_record_describe(format, record, 25, &firing);
	assert_string_equal(firing.detail, "mark_victim pid=42");
}

static void an_id_is_escaped_as_systemd_escape_does(void **state)
{
	_cleanup_buffer_ struct buffer unit = { 0 };
	assert_ok(on_save_unit_name("up@.service", "my-app/2026.1_x y", &unit, &err));
	assert_string_equal(buffer_text(&unit), "up@my\\x2dapp-2026.1_x\\x20y.service");
	assert_refused(on_save_unit_name("up.service", "a/b", &unit, &err), "not a template");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_rule_parses),
		cmocka_unit_test(bad_rules_are_refused_with_the_cause),
		cmocka_unit_test(a_scope_takes_in_what_is_below_it_and_no_namesake),
		cmocka_unit_test(an_event_names_its_victim_and_reads_nothing_past_its_end),
		cmocka_unit_test(an_id_is_escaped_as_systemd_escape_does),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
