#include "daemon/scheduler/event_layout.h"
#include "tests/unit/unit.h"

#define COMMON_FIELDS \
	"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n" \
	"\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n" \
	"\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n" \
	"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n"

/* As in RHEL 9, whose fifth common field moves the others. */
#define WAKING_FIELDS \
	"\tfield:unsigned char common_preempt_lazy_count;\toffset:8;\tsize:1;\tsigned:0;\n" \
	"\tfield:char comm[16];\toffset:12;\tsize:16;\tsigned:0;\n" \
	"\tfield:pid_t pid;\toffset:28;\tsize:4;\tsigned:1;\n" \
	"\tfield:int prio;\toffset:32;\tsize:4;\tsigned:1;\n" \
	"\tfield:int target_cpu;\toffset:40;\tsize:4;\tsigned:1;\n"

static int lay_out_waking(const char *fields, struct event_layout *layout, struct error *err)
{
	char text[1024];
	snprintf(text, sizeof(text),
		 "name: sched_waking\nID: 300\nformat:\n" COMMON_FIELDS "%s\nprint fmt: \"\"\n",
		 fields);
	_cleanup_(format_freep) struct format *format = NULL;
	assert_int_equal(format_parse("sched", text, strlen(text), &format, err), 0);
	return event_layout_init(layout, RECORD_WAKING, format, err);
}

static void a_record_follows_the_kernels_format(void **state)
{
	struct event_layout layouts[RECORD_KINDS] = { 0 };
	assert_int_equal(lay_out_waking(WAKING_FIELDS
					"\tfield:int success;\toffset:36;\tsize:4;\tsigned:1;\n",
					&layouts[RECORD_WAKING], NULL),
			 0);
	struct sched_record record = { .ts_ns = 77,
				       .kind = RECORD_WAKING,
				       .flags = 9,
				       .preempt_depth = 3,
				       .detail = 5,
				       .current.tid = 1000,
				       .other = { .tid = 2000, .prio = -1 } };
	memcpy(record.other.comm, "fifteen-letters", 16);

	struct timed_record out;
	struct sched_event event;
	sched_events_from_records(&record, 1, &event);
	event_layouts_apply(layouts, &event, &out);
	assert_int_equal(out.ts_ns, 77);
	assert_memory_equal(out.bytes, "\x2c\x01\x09\x03\xe8\x03\0\0\0\0\0\0", 12);
	assert_string_equal((char *)out.bytes + 12, "fifteen-letters");
	assert_memory_equal(out.bytes + 28, ((int32_t[]){ 2000, -1, 1, 5 }), 16);
}

static void a_field_that_is_not_recorded_is_refused(void **state)
{
	struct event_layout layout;
	struct error err;
	assert_int_equal(lay_out_waking(WAKING_FIELDS
					"\tfield:int flags;\toffset:36;\tsize:4;\tsigned:1;\n",
					&layout, &err),
			 -EOPNOTSUPP);
	assert_non_null(strstr(err.text, "sched/sched_waking has other fields"));
	assert_int_equal(lay_out_waking("", &layout, &err), -EOPNOTSUPP);
}

static uint16_t reported_state(uint16_t raw_state, bool is_preempted)
{
	struct sched_record record = { .kind = RECORD_SWITCH,
				       .detail = raw_state,
				       .is_preempted = is_preempted };
	struct sched_event event;
	sched_events_from_records(&record, 1, &event);
	return event.detail;
}

static void states_are_reported_as_the_kernel_does(void **state)
{
	static const uint16_t cases[][2] = {
		{ 0, 0 },	  { 0x2001, 1 }, /* interruptible, and freezable */
		{ 0x102, 2 }, /* killable */
		{ 0x104, 4 }, /* stopped */
		{ 0x402, 0x80 }, /* an idle kernel thread */
		{ 0x2402, 0x80 }, { 0x80 | 0x20, 0x20 }, /* dead, and a zombie */
		{ 0x1000, 2 }, /* on a PREEMPT_RT spinlock */
		{ 0x8000, 2 }, /* frozen */
	};
	array_foreach(row, cases) {
		assert_int_equal(reported_state((*row)[0], false), (*row)[1]);
		assert_int_equal(reported_state((*row)[0], true), 0x100);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_follows_the_kernels_format),
		cmocka_unit_test(a_field_that_is_not_recorded_is_refused),
		cmocka_unit_test(states_are_reported_as_the_kernel_does),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
