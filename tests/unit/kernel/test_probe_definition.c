#include "tests/unit/unit.h"

#include "common/kernel/probe_definition.h"

static void kprobes_are_named_after_their_target(void **state)
{
	static const struct {
		const char *text, *name;
	} cases[] = {
		{ "vfs_read", "vfs_read" },
		{ "vfs_read%return result=$retval:s64", "vfs_read_return" },
		{ " xfs:xfs_iget.cold+16 ", "xfs_iget_cold_0x10" },
		{ "0xffffffff81000000", "at_0xffffffff81000000" },
		{ "mine=vfs_read%return", "mine" },
	};
	array_foreach(row, cases) {
		struct probe_definition probe;
		assert_ok(probe_definition_parse(PROBE_KERNEL, row->text, &probe, &err));
		assert_string_equal(probe.name, row->name);
		assert_int_equal(probe.is_return, strstr(row->text, "%return") != NULL);
	}
}

static void a_path_may_hold_spaces_and_equals_signs(void **state)
{
	struct probe_definition probe;
	assert_ok(probe_definition_parse(
		PROBE_USER, "/my dir/a=b:c:main+0x4%return  s=+0(%di):string n=%si", &probe, &err));
	assert_string_equal(probe.path, "/my dir/a=b:c");
	assert_string_equal(probe.symbol, "main");
	assert_int_equal(probe.offset, 4);
	assert_string_equal(probe.arguments, "s=+0(%di):string n=%si");
}

static void nothing_else_reaches_the_kernel(void **state)
{
	static const struct {
		enum probe_kind kind;
		const char *text, *words;
	} cases[] = {
		{ PROBE_KERNEL, "vfs_read\n-:other/probe", "control character" },
		{ PROBE_KERNEL, "vfs_read a=%di # b", "character that none may hold" },
		{ PROBE_KERNEL, "vfs_read a=%di;b", "character that none may hold" },
		{ PROBE_KERNEL, "group/name=vfs_read", "expected" },
		{ PROBE_KERNEL, "a.b=vfs_read", "a name is" },
		{ PROBE_KERNEL, "=vfs_read", "a name is" },
		{ PROBE_KERNEL, "/bin/sh:0x10", "expected" },
		{ PROBE_KERNEL, "vfs_read+-1", "expected" },
		{ PROBE_KERNEL, "", "expected" },
		{ PROBE_USER, "/bin/sh", "expected" },
		{ PROBE_USER, ":main", "expected" },
		{ PROBE_USER, "/bin/sh:0x10(0x20)", "expected" },
		{ PROBE_USER, "/bin/sh:0x", "expected" },
	};
	array_foreach(row, cases) {
		struct probe_definition probe;
		assert_refused(probe_definition_parse(row->kind, row->text, &probe, &err),
			       row->words);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kprobes_are_named_after_their_target),
		cmocka_unit_test(a_path_may_hold_spaces_and_equals_signs),
		cmocka_unit_test(nothing_else_reaches_the_kernel),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
