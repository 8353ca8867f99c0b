#include "tests/unit/unit.h"

#include <sys/syscall.h>
#include <sys/utsname.h>

#include "common/ftrace/event_cursor.h"
#include "common/kernel/value_names.h"

enum {
	STATE,
	FLAGS,
	RESULT,
	ID,
	CALLER,
	N_FIELDS
};

struct fixture {
	struct field_meaning meanings[N_FIELDS];
	struct buffer out;
};

static void fixture_deinit(struct fixture *f)
{
	array_foreach(meaning, f->meanings)
		value_names_free(meaning->names);
	buffer_deinit(&f->out);
}

#define _cleanup_fixture_ _cleanup_(fixture_deinit)

/* The names go through their stored form, as they do on the way to a reader. */
static struct fixture compile_on(const char *machine, const char *group, const char *print_fmt)
{
	struct format_field fields[N_FIELDS] = {
		[STATE] = { .name = "state", .type = "long", .size = 8, .is_signed = true },
		[FLAGS] = { .name = "flags", .type = "unsigned int", .size = 4 },
		[RESULT] = { .name = "result", .type = "int", .size = 4, .is_signed = true },
		[ID] = { .name = "id", .type = "long", .size = 8, .is_signed = true },
		[CALLER] = { .name = "caller", .type = "void *", .size = 16, .is_array = true },
	};
	struct format format = { .group = (char *)group,
				 .name = "event",
				 .fields = fields,
				 .n_fields = N_FIELDS,
				 .print_fmt = (char *)print_fmt };
	_cleanup_(kernel_names_freep) struct kernel_names *kernel =
		kernel_names_new_recorded(machine, NULL, NULL);
	struct fixture f = { 0 };
	assert_ok(format_find_meanings(&format, kernel, f.meanings, &err));

	array_foreach(meaning, f.meanings) {
		if (!meaning->names)
			continue;
		buffer_clear(&f.out);
		value_names_store(meaning->names, &f.out);
		value_names_free(meaning->names);
		assert_ok(value_names_load(reader_over(f.out.data, f.out.size), &meaning->names,
					   &err));
	}
	return f;
}

static struct fixture compile(const char *print_fmt)
{
	return compile_on("x86_64", "test", print_fmt);
}

/* "" stands for no reading. */
static const char *reading(struct fixture *f, size_t field, int64_t value)
{
	buffer_clear(&f->out);
	bool found = value_names_render(f->meanings[field].names, (uint64_t)value, &f->out);
	assert_int_equal(found, f->out.size > 0);
	return buffer_text(&f->out);
}

static void task_states_read_as_the_kernel_prints_them(void **state)
{
	_cleanup_fixture_ struct fixture f =
		compile("\"state=%s%s ==> %d\", (REC->state & ((0x80 << 1) - 1)) ? "
			"__print_flags(REC->state "
			"& 0xff, \"|\", { 1, \"S\" }, { 2, \"D\" }, { 0x80, \"I\" }) : \"R\", "
			"REC->state & 0x100 ? \"+\" : \"\", REC->result");
	assert_string_equal(reading(&f, STATE, 0), "R");
	assert_string_equal(reading(&f, STATE, 0x80), "I");
	assert_string_equal(reading(&f, STATE, 0x100), "R+");
	assert_string_equal(reading(&f, STATE, 0x13), "S|D|0x10");
	assert_null(f.meanings[RESULT].names);
}

static void a_mask_uses_up_its_bits(void **state)
{
	_cleanup_fixture_ struct fixture f = compile(
		"\"%s\", __print_flags_u64(REC->flags, \" | \", {(unsigned long)((( gfp_t)1u) "
		"| (( gfp_t)2u)), \"BO\" \"TH\"}, {1, \"A\"}, {4, \"C\"}, { -1, ((void *)0) }, "
		"{8, \"NEVER\"})");
	assert_string_equal(reading(&f, FLAGS, 15), "BOTH | C | 0x8");
	assert_string_equal(reading(&f, FLAGS, 1), "A");
	assert_string_equal(reading(&f, FLAGS, 0), "");
}

static void signs_and_widths_are_those_of_c(void **state)
{
	static const char print_fmt[] =
		"\"%s %s\", __print_symbolic(REC->result, {-1, \"minus\"}), "
		"__print_symbolic(REC->flags, {-1, \"minus\"}, {-1U, \"all\"})";
	_cleanup_fixture_ struct fixture wide = compile(print_fmt);
	assert_string_equal(reading(&wide, RESULT, -1), "minus");
	assert_string_equal(reading(&wide, RESULT, 1), "");
	assert_string_equal(reading(&wide, FLAGS, UINT32_MAX), "all");

	_cleanup_fixture_ struct fixture narrow = compile_on("armv7l", "test", print_fmt);
	assert_string_equal(reading(&narrow, FLAGS, UINT32_MAX), "minus");
}

static void check_constant(const char *text, unsigned long expected)
{
	char print_fmt[300];
	snprintf(print_fmt, sizeof(print_fmt), "\"%%s\", __print_symbolic(REC->id, {%s, \"yes\"})",
		 text);
	_cleanup_fixture_ struct fixture f =
		compile_on(sizeof(long) == 8 ? "x86_64" : "i686", "test", print_fmt);
	if (strcmp(reading(&f, ID, (int64_t)expected), "yes") != 0)
		fail_msg("%s is not %#lx", text, expected);
}

static void constants_agree_with_the_compiler(void **state)
{
#define CHECK(expression) check_constant(#expression, (unsigned long)(expression))
	CHECK(1 + 2 * 3 - 8 / 4 % 3);
	CHECK(-7 / 2 + -7 % 2);
	CHECK(~0U >> 4);
	CHECK(-16 >> 2);
	CHECK(0xffffffff + 1);
	CHECK(4294967295 + 1);
	CHECK(-0x80000000);
	CHECK(010 + 0b11 + 'a' + '\n');
	CHECK((unsigned char)0x1ff + (short)0x18000);
	CHECK((uint16_t)-1 + (int8_t)200);
	CHECK((unsigned long long)-1 >> 40);
	CHECK(-1 + 0U);
	CHECK((3 > 2) + (2 >= 3) + (1 != 1) + !0 + (0 || 2) + (4 && 0));
	CHECK(0 ? 1 : 2 ? -3 : 4);
	CHECK((6 & 3) | (8 ^ 12));
}

static void parts_of_a_field_are_joined(void **state)
{
	_cleanup_fixture_ struct fixture f = compile(
		"\"%*d%% (%s|%s)\", 3, REC->id, __print_symbolic((REC->flags >> 8 & 0x7), "
		"{1, \"low\"}), __print_flags((1 << (REC->flags & 3)), \"\", {4, \"two\"})");
	assert_string_equal(reading(&f, FLAGS, 0x902), "low two");
	assert_int_equal(f.meanings[FLAGS].n_resolved, 2);
}

static void a_reading_may_depend_on_another_field(void **state)
{
	_cleanup_fixture_ struct fixture f =
		compile("\"%s\", (REC->result == 1) ? __print_symbolic(REC->flags, {2, \"vmx\"}) : "
			"__print_symbolic(REC->flags, {2, \"svm\"})");
	assert_string_equal(reading(&f, FLAGS, 2), "");

	const struct event_field fields[] = {
		{ .name = "flags", .kind = VALUE_UINT, .names = f.meanings[FLAGS].names },
		{ .name = "result", .kind = VALUE_INT },
	};
	struct value values[] = { { .kind = VALUE_UINT, .u = 2 }, { .kind = VALUE_INT, .i = 1 } };
	struct event_type type = { .fields = fields, .n_fields = 2 };
	struct event event = { .type = &type, .values = values };
	assert_true(value_names_render_field(&event, 0, &f.out));
	values[1].i = 2;
	assert_true(value_names_render_field(&event, 0, &f.out));
	assert_false(value_names_render_field(&event, 1, &f.out));
	assert_string_equal(buffer_text(&f.out), "vmxsvm");
}

static void a_bad_table_costs_only_its_own_names(void **state)
{
	static const char *const bad[] = { "UNKNOWN_ENUM", "1 / 0",   "1 << 40",
					   "f(1)",	   "REC->id", "1x" };
	array_foreach(key, bad) {
		char print_fmt[300];
		snprintf(print_fmt, sizeof(print_fmt),
			 "\"%%s %%s\", __print_symbolic(REC->state, {%s, \"a\"}), "
			 "__print_symbolic(REC->flags, {1, \"b\"})",
			 *key);
		_cleanup_fixture_ struct fixture f = compile(print_fmt);
		assert_null(f.meanings[STATE].names);
		assert_int_equal(f.meanings[STATE].n_tables, 1);
		assert_int_equal(f.meanings[STATE].n_resolved, 0);
		assert_string_equal(reading(&f, FLAGS, 1), "b");
	}
}

static void deep_nesting_is_refused(void **state)
{
	static const char *const openers[] = { "(", "~", "1?1:", "1?", "(int)" };
	array_foreach(opener, openers) {
		_cleanup_buffer_ struct buffer text = { 0 };
		buffer_put_text(&text, "\"%s\", __print_symbolic(REC->id, {");
		for (int i = 0; i < 50000; i++)
			buffer_put_text(&text, *opener);
		buffer_put_text(&text, "1, \"a\"})");
		_cleanup_fixture_ struct fixture f = compile(buffer_text(&text));
		assert_null(f.meanings[ID].names);
	}
}

static void code_addresses_are_those_printed_as_symbols(void **state)
{
	_cleanup_fixture_ struct fixture f =
		compile("\"%p %pS\" \" %ps %pS\", REC->state, (void *)REC->id, "
			"(void *)REC->caller[1], (void *)REC->flags + 1");
	assert_false(f.meanings[STATE].is_code);
	assert_true(f.meanings[ID].is_code);
	assert_true(f.meanings[CALLER].is_code);
	assert_false(f.meanings[FLAGS].is_code);
}

static void system_calls_are_named_only_on_our_architecture(void **state)
{
	struct utsname system;
	assert_int_equal(uname(&system), 0);
	_cleanup_fixture_ struct fixture ours =
		compile_on(system.machine, "raw_syscalls", "\"NR %ld\", REC->id");
	assert_string_equal(reading(&ours, ID, SYS_openat), "openat");
	assert_string_equal(reading(&ours, ID, -1), "");

	_cleanup_fixture_ struct fixture other =
		compile_on("vax", "raw_syscalls", "\"NR %ld\", REC->id");
	assert_null(other.meanings[ID].names);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(task_states_read_as_the_kernel_prints_them),
		cmocka_unit_test(a_mask_uses_up_its_bits),
		cmocka_unit_test(signs_and_widths_are_those_of_c),
		cmocka_unit_test(constants_agree_with_the_compiler),
		cmocka_unit_test(parts_of_a_field_are_joined),
		cmocka_unit_test(a_reading_may_depend_on_another_field),
		cmocka_unit_test(a_bad_table_costs_only_its_own_names),
		cmocka_unit_test(deep_nesting_is_refused),
		cmocka_unit_test(code_addresses_are_those_printed_as_symbols),
		cmocka_unit_test(system_calls_are_named_only_on_our_architecture),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
