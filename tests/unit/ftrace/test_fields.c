/* Each kind of field, and the formats that broke other tracers. */
#include "common/base/text.h"
#include "tests/unit/ftrace/rig.h"

#define LOC(offset, size) ((size) << 16 | (offset))

/* What one record of a format reads as, from its first field on. */
static void check_in(struct rig *rig, const struct raw *raw, size_t size, const char *expected)
{
	rig_record(rig, 2000, raw->bytes, size);
	const char *line = rig_text(rig);
	const char *fields = text_after(line, "2000 tid=7 flags=0/0 ");
	if (!fields)
		fail_msg("read as %s", line);
	assert_string_equal(strchr(fields, ' ') + 1, expected);
	rig_drop_chunks(rig);
}

static void check(const char *group, const char *format, const struct raw *raw, size_t size,
		  const char *expected)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	rig_add_format(rig, group, format);
	check_in(rig, raw, size, expected);
}

/* clang-format off */
static const char fifth_common_field[] = FORMAT("sched_wakeup", 1,
	FIELD("unsigned char common_preempt_lazy_count", 8, 1, 0)
	FIELD("char comm[16]", 12, 16, 1)
	FIELD("pid_t pid", 28, 4, 1)
	FIELD("int prio", 32, 4, 1)
	FIELD("int target_cpu", 36, 4, 1), "\"\"");

static const char wakeup_with_success[] = FORMAT("sched_wakeup", 1,
	FIELD("char comm[16]", 8, 16, 1)
	FIELD("pid_t pid", 24, 4, 1)
	FIELD("int prio", 28, 4, 1)
	FIELD("int success", 32, 4, 1)
	FIELD("int target_cpu", 36, 4, 1), "\"\"");

static const char fork_with_locations[] = FORMAT("sched_process_fork", 1,
	FIELD("__data_loc char[] parent_comm", 8, 4, 0)
	FIELD("pid_t parent_pid", 12, 4, 1)
	FIELD("__data_loc char[] child_comm", 16, 4, 0)
	FIELD("pid_t child_pid", 20, 4, 1), "\"\"");

static const char odd_types[] = FORMAT("odd", 1,
	FIELD("nid_t nid[3]", 8, 12, 0)
	FIELD("nid_t short_nid[3]", 20, 4, 0)
	FIELD("struct never_seen thing", 24, 3, 0)
	FIELD("never_seen_t number", 28, 2, 1)
	FIELD("s16 deltas[2 * (1 + 0)]", 30, 4, 1), "\"\"");

static const char constant_string[] = FORMAT("rcu_utilization", 1,
	FIELD("const char * s", 8, 8, 0), "\"%s\", REC->s");

static const char locations[] = FORMAT("places", 1,
	FIELD("__rel_loc char[] relative", 8, 4, 0)
	FIELD("__data_loc char[] empty", 12, 4, 0)
	FIELD("__data_loc u8[] blob", 16, 4, 0)
	FIELD("__data_loc cpumask_t cpus", 20, 4, 0)
	FIELD("char name[4]", 48, 4, 0), "\"\"");

static const char sys_enter[] = FORMAT("sys_enter", 1,
	FIELD("long id", 8, 8, 1)
	FIELD("u64 args[6]", 16, 48, 0), "\"\"");

static const char binary_chars[] = FORMAT("radio", 1,
	FIELD("char name[4]", 8, 4, 0)
	FIELD("char mac[6]", 12, 6, 0)
	FIELD("char dump[2]", 18, 2, 0),
	"\"%.*s, 100%% %pM %s\", f(1, 2), REC->name, REC->mac, __print_hex(REC->dump, 2)");

static const char code_addresses[] = FORMAT("kfree", 1,
	FIELD("unsigned long call_site", 8, 8, 0)
	FIELD("const void * ptr", 16, 8, 0),
	"\"call_site=%pS ptr=%p\", (void *)REC->call_site, REC->ptr");

static const char kernel_stack[] = FORMAT("kernel_stack", 1,
	FIELD("int size", 8, 4, 1)
	FIELD("unsigned long caller[8]", 16, 64, 0), "\"%ps\", (void *)REC->caller[0]");

static const char bprint[] = FORMAT("bprint", 1,
	FIELD("unsigned long ip", 8, 8, 0)
	FIELD("const char * fmt", 16, 8, 0)
	FIELD("u32 buf[]", 24, 0, 0), "\"%ps: %s\", (void *)REC->ip, REC->fmt");

static const char retyped[] = FORMAT("softirq_entry", 1,
	FIELD("char vec[8]", 8, 8, 0), "\"\"");

static const char rename_without_pid[] = FORMAT("task_rename", 1,
	FIELD("char oldcomm[16]", 8, 16, 0)
	FIELD("char newcomm[16]", 24, 16, 0), "\"\"");

static const char attach_task[] = FORMAT("cgroup_attach_task", 2,
	FIELD("int dst_root", 8, 4, 1)
	FIELD("int pid", 12, 4, 1)
	FIELD("__data_loc char[] dst_path", 16, 4, 0), "\"\"");

static const char newtask[] = FORMAT("task_newtask", 3,
	FIELD("pid_t pid", 8, 4, 1)
	FIELD("char comm[16]", 12, 16, 0)
	FIELD("unsigned long clone_flags", 32, 8, 0), "\"\"");
/* clang-format on */

static void a_fifth_common_field_changes_no_value(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set(&raw, 8, 1, 9);
	raw_set_text(&raw, 12, "cat");
	raw_set(&raw, 28, 4, 42);
	raw_set(&raw, 32, 4, -1);
	raw_set(&raw, 36, 4, 2);
	check("sched", fifth_common_field, &raw, 40, "comm=\"cat\" pid=42 prio=-1 target_cpu=2\n");
}

static void a_wakeup_may_have_success(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set_text(&raw, 8, "cat");
	raw_set(&raw, 24, 4, 42);
	raw_set(&raw, 32, 4, 1);
	raw_set(&raw, 36, 4, 2);
	check("sched", wakeup_with_success, &raw, 40,
	      "comm=\"cat\" pid=42 prio=0 success=1 target_cpu=2\n");
}

static void a_name_may_move_to_a_location(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set(&raw, 8, 4, LOC(24, 3));
	raw_set(&raw, 12, 4, 7);
	raw_set(&raw, 16, 4, LOC(27, 5));
	raw_set(&raw, 20, 4, 8);
	raw_set_text(&raw, 24, "sh");
	raw_set_text(&raw, 27, "make");

	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	assert_null(rig_add_format(rig, "sched", fork_with_locations)->fallback);
	check_in(rig, &raw, 32,
		 "parent_comm=\"sh\" parent_pid=7 child_comm=\"make\" child_pid=8\n");
}

static void the_size_is_trusted_over_the_type(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set(&raw, 8, 8, UINT64_C(0x200000001));
	raw_set(&raw, 16, 8, UINT64_C(0x0400000500000003));
	raw_set(&raw, 24, 3, 0xcc00aa);
	raw_set(&raw, 28, 6, UINT64_C(0x0009fffdfffe));
	check("test", odd_types, &raw, 34,
	      "nid=[1,2,3] short_nid=<05000004> thing=<aa00cc> number=-2 deltas=[-3,9]\n");
}

static void a_constant_string_is_text_or_marked_unresolved(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set(&raw, 8, 8, ADDRESS_STRING);
	check("rcu", constant_string, &raw, 16, "s=\"constant\"\n");
	raw_set(&raw, 8, 8, 0x1234);
	check("rcu", constant_string, &raw, 16, "s=\"<unresolved 0x1234>\"\n");
	check("syscalls", constant_string, &raw, 16, "s=4660\n");
}

static void locations_are_read_within_the_record(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set(&raw, 8, 4, LOC(12, 4));
	raw_set(&raw, 12, 4, LOC(9999, 0));
	raw_set(&raw, 16, 4, LOC(28, 3));
	raw_set(&raw, 20, 4, LOC(32, 16));
	raw_set_text(&raw, 24, "rel");
	raw_set(&raw, 28, 3, 0x030001);
	raw_set(&raw, 32, 8, 0xd);
	raw_set(&raw, 40, 8, 1);
	raw_set_text(&raw, 48, "full");

	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	rig_add_format(rig, "test", locations);
	check_in(rig, &raw, 52,
		 "relative=\"rel\" empty=\"\" blob=<010003> cpus=[13,1] name=\"full\"\n");

	raw_set(&raw, 16, 4, LOC(50, 3));
	rig_record(rig, 3000, raw.bytes, 52);
	assert_string_equal(rig_text(rig), "damaged 3000..3000 lost=1\n");
}

static void system_call_arguments_keep_all_bits(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set(&raw, 8, 8, -1);
	raw_set(&raw, 16, 8, UINT64_MAX);
	raw_set(&raw, 56, 8, 6);
	check("raw_syscalls", sys_enter, &raw, 64, "id=-1 args=[18446744073709551615,0,0,0,0,6]\n");
}

static void chars_that_the_kernel_dumps_are_bytes(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set_text(&raw, 8, "wl0");
	raw_set(&raw, 12, 8, UINT64_C(0x0700060504030200));
	check("test", binary_chars, &raw, 20, "name=\"wl0\" mac=<000203040506> dump=<0007>\n");
}

static void code_addresses_are_text_in_both_forms(void **state)
{
	const char *const groups[] = { "kmem", "test" };
	array_foreach(group, groups) {
		struct raw raw = raw_new(1, 7);
		raw_set(&raw, 8, 8, ADDRESS_BETA + 0x1a);
		raw_set(&raw, 16, 8, 5);
		check(*group, code_addresses, &raw, 24, "call_site=\"beta+0x1a\" ptr=5\n");
		raw_set(&raw, 8, 8, 0x99);
		check(*group, code_addresses, &raw, 24, "call_site=\"0x99\" ptr=5\n");
	}
}

static void a_stack_is_as_deep_as_its_record_says(void **state)
{
	struct raw raw = raw_new(1, 7);
	for (size_t i = 0; i < 12; i++)
		raw_set(&raw, 16 + 8 * i, 8, i % 2 ? ADDRESS_BETA : ADDRESS_ALPHA + i);

	raw_set(&raw, 8, 4, 2);
	check("ftrace", kernel_stack, &raw, 32, "size=2 caller=[\"alpha\",\"beta\"]\n");
	raw_set(&raw, 8, 4, 9);
	check("ftrace", kernel_stack, &raw, 112,
	      "size=9 caller=[\"alpha\",\"beta\",\"alpha+0x2\",\"beta\",\"alpha+0x4\",\"beta\","
	      "\"alpha+0x6\",\"beta\",\"alpha+0x8\"]\n");
}

static void bprint_is_rendered(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set(&raw, 8, 8, ADDRESS_ALPHA);
	raw_set(&raw, 16, 8, ADDRESS_PRINTK);
	raw_set(&raw, 24, 4, -4);
	raw_set_text(&raw, 28, "hi");
	check("ftrace", bprint, &raw, 32, "ip=\"alpha\" fmt=\"n=%d s=%s\" buf=\"n=-4 s=hi\"\n");
}

static void more_than_31_fields_all_come_back(void **state)
{
	_cleanup_buffer_ struct buffer format = { 0 }, expected = { 0 };
	struct raw raw = raw_new(1, 7);
	buffer_put_text(&format, "name: wide\nID: 1\nformat:\n" COMMON_FIELDS);
	for (unsigned i = 0; i < 70; i++) {
		buffer_printf(&format, "\tfield:int f%u;\toffset:%u;\tsize:4;\tsigned:1;\n", i,
			      8 + 4 * i);
		buffer_printf(&expected, "f%u=%d%s", i, 35 - (int)i, i < 69 ? " " : "\n");
		raw_set(&raw, 8 + 4 * i, 4, 35 - i);
	}
	check("test", buffer_text(&format), &raw, 8 + 4 * 70, buffer_text(&expected));
}

static void an_event_that_changed_too_much_falls_back_and_says_why(void **state)
{
	struct raw raw = raw_new(1, 7);
	raw_set_text(&raw, 8, "TIMER");
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	assert_non_null(strstr(rig_add_format(rig, "irq", retyped)->fallback, "vec"));
	check_in(rig, &raw, 16, "vec=\"TIMER\"\n");
}

static void bad_formats_are_refused_and_harm_no_other(void **state)
{
	static const char *const unparsable[][2] = {
		{ "ID: 1\n", "no usable name" },
		{ "name: a b\nID: 1\n", "no usable name" },
		{ "name: a\nID: 70000\n", "no usable ID" },
		{ "name: a\nID: 1\n\tfield:int x;\toffset:-1;\tsize:4;\n", "line 3" },
		{ "name: a\nID: 1\n" FIELD("__data_loc char[] x", 8, 2, 0), "location of x" },
	};
	struct format *format;
	array_foreach(row, unparsable)
		assert_refused(format_parse("g", (*row)[0], strlen((*row)[0]), &format, &err),
			       (*row)[1]);

	static const char *const unplannable[][2] = {
		{ "name: a\nID: 2\n" FIELD("int x", 0, 4, 1), "common_type" },
		{ FORMAT("a", 1, "", "\"\""), "same ID as irq/softirq_entry" },
	};
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	rig_add_format(rig, "irq", retyped);
	array_foreach(row, unplannable) {
		assert_ok(format_parse("g", (*row)[0], strlen((*row)[0]), &format, &err));
		assert_refused(plan_set_add(rig->plans, format, 0, &err), (*row)[1]);
		format_free(format);
	}
	struct raw raw = raw_new(1, 7);
	check_in(rig, &raw, 16, "vec=\"\"\n");
}

static void a_type_keeps_its_index_and_a_new_layout_gets_another(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	rig_add_format(rig, "sched", fifth_common_field);
	rig_add_format(rig, "sched", fifth_common_field);
	assert_int_equal(catalog_count(rig->catalog), 1);
	assert_int_equal(rig_add_format(rig, "sched", wakeup_with_success)->index, 1);

	_cleanup_(rig_freep) struct rig *other = rig_new((struct rig_options){ 0 });
	_cleanup_buffer_ struct buffer packets = { 0 };
	rig_add_format(other, "sched", wakeup_with_success);
	catalog_put_packets(other->catalog, &packets);
	assert_refused(catalog_load(rig->catalog, reader_over(packets.data, packets.size), &err),
		       "two definitions");
}

static void put_lifetime_events(struct rig *rig)
{
	rig_add_format(rig, "task", rename_without_pid);
	rig_add_format(rig, "cgroup", attach_task);
	rig_add_format(rig, "task", newtask);
	rig_add_format(rig, "test", FORMAT("other", 4, "", "\"\""));

	struct raw raw = raw_new(3, 7);
	raw_set(&raw, 8, 4, 8);
	raw_set_text(&raw, 12, "sh");
	raw_set(&raw, 32, 8, 0x10000);
	rig_record(rig, 2000, raw.bytes, 40);

	raw = raw_new(1, 8);
	raw_set_text(&raw, 24, "a\xc3");
	rig_record(rig, 2001, raw.bytes, 40);

	raw = raw_new(2, 1);
	raw_set(&raw, 12, 4, 9);
	raw_set(&raw, 16, 4, LOC(20, 301));
	memset(raw.bytes + 20, '/', 300);
	rig_record(rig, 2002, raw.bytes, 324);
	raw_set(&raw, 8, 4, 3); /* a hierarchy of cgroup v1 */
	rig_record(rig, 2003, raw.bytes, 324);

	rig_record(rig, 2004, raw_new(4, 11).bytes, 8);
	rig_flush(rig);
}

static void lifetime_events_leave_notes(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ 0 });
	put_lifetime_events(rig);
	const struct chunk *chunk = rig->chunks[0];
	assert_int_equal(chunk->n_notes, 3);

	const struct task_note born = {
		.ts_ns = 2000,
		.kind = TASK_NOTE_NEW,
		.tid = 8,
		.other_tid = 7,
		.clone_flags = 0x10000,
		.text = "sh",
	};
	const struct task_note renamed = {
		.ts_ns = 2001,
		.kind = TASK_NOTE_RENAME,
		.tid = 8,
		.other_tid = 8, /* without a pid, it may have renamed another thread */
		.text = "a\xc3",
	};
	assert_memory_equal(&chunk->notes[0], &born, sizeof(born));
	assert_memory_equal(&chunk->notes[1], &renamed, sizeof(renamed));
	assert_int_equal(chunk->notes[2].tid, 9);
	assert_true(chunk->notes[2].text_is_cut);
	assert_int_equal(strlen(chunk->notes[2].text), TASK_NOTE_TEXT_BYTES - 1);

	uint32_t tids = 0;
	for (size_t i = 0; i < chunk->n_tids; i++)
		tids += UINT32_C(1) << chunk->tids[i];
	assert_int_equal(tids, 1 << 1 | 1 << 7 | 1 << 8 | 1 << 9 | 1 << 11);
}

static void a_cpu_outside_the_selection_keeps_only_lifetimes(void **state)
{
	_cleanup_(rig_freep) struct rig *rig =
		rig_new((struct rig_options){ .lifetimes_only = true });
	put_lifetime_events(rig);
	assert_int_equal(rig->n_chunks, 1);
	assert_int_equal(rig->chunks[0]->info.n_events, 4);
	assert_int_equal(transcoder_counts(rig->transcoder)->n_records, 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_fifth_common_field_changes_no_value),
		cmocka_unit_test(a_wakeup_may_have_success),
		cmocka_unit_test(a_name_may_move_to_a_location),
		cmocka_unit_test(the_size_is_trusted_over_the_type),
		cmocka_unit_test(a_constant_string_is_text_or_marked_unresolved),
		cmocka_unit_test(locations_are_read_within_the_record),
		cmocka_unit_test(system_call_arguments_keep_all_bits),
		cmocka_unit_test(chars_that_the_kernel_dumps_are_bytes),
		cmocka_unit_test(code_addresses_are_text_in_both_forms),
		cmocka_unit_test(a_stack_is_as_deep_as_its_record_says),
		cmocka_unit_test(bprint_is_rendered),
		cmocka_unit_test(more_than_31_fields_all_come_back),
		cmocka_unit_test(an_event_that_changed_too_much_falls_back_and_says_why),
		cmocka_unit_test(bad_formats_are_refused_and_harm_no_other),
		cmocka_unit_test(a_type_keeps_its_index_and_a_new_layout_gets_another),
		cmocka_unit_test(lifetime_events_leave_notes),
		cmocka_unit_test(a_cpu_outside_the_selection_keeps_only_lifetimes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
