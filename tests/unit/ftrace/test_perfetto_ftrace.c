/* Bundles as Perfetto's own recorder writes them, built here with protobuf-c. */
#include "common/base/wire.h"
#include "common/ftrace/perfetto_ftrace.h"
#include "tests/unit/ftrace/ftrace.pb-c.h"
#include "tests/unit/ftrace/rig.h"

struct fixture {
	struct rig *rig;
	struct perfetto_ftrace *reader;
	struct buffer bundle, packet;
};

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	f->rig = rig_new((struct rig_options){ 0 });
	f->reader = perfetto_ftrace_new(f->rig->catalog, TRACEDD__COMPRESSION__COMPRESSION_ZSTD,
					&f->rig->sink);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	perfetto_ftrace_free(f->reader);
	rig_free(f->rig);
	buffer_deinit(&f->bundle);
	buffer_deinit(&f->packet);
	free(f);
	return 0;
}

static int send_packet(struct fixture *f, struct error *err)
{
	wire_put_uint(&f->bundle, 1, RIG_CPU);
	wire_put_bytes(&f->packet, 1, f->bundle.data, f->bundle.size);
	int r = perfetto_ftrace_add_packet(f->reader, f->rig->codec,
					   reader_over(f->packet.data, f->packet.size), err);
	buffer_clear(&f->bundle);
	buffer_clear(&f->packet);
	return r;
}

static const char *read_all(struct fixture *f)
{
	perfetto_ftrace_finish(f->reader, f->rig->codec);
	return rig_text(f->rig);
}

static void put_event(struct fixture *f, uint64_t ts_ns, uint32_t tag, const void *payload,
		      size_t size)
{
	size_t event = wire_begin(&f->bundle, 2);
	wire_put_uint(&f->bundle, 1, ts_ns);
	wire_put_uint(&f->bundle, 2, 7);
	wire_put_bytes(&f->bundle, tag, payload, size);
	wire_end(&f->bundle, event);
}
#define PUT_EVENT(f, ts_ns, tag, literal) put_event(f, ts_ns, tag, literal, sizeof(literal) - 1)

/* A waking of task 9, and 5 ns later a switch. */
static void put_compact(struct fixture *f, uint64_t ts_ns, int32_t next, uint32_t name)
{
	Tracedd__Ftrace__CompactSched compact = TRACEDD__FTRACE__COMPACT_SCHED__INIT;
	compact.n_intern_table = 2;
	compact.intern_table = (char *[]){ "a", "b" };
	compact.n_switch_timestamp = compact.n_switch_prev_state = compact.n_switch_next_pid = 1;
	compact.n_switch_next_prio = compact.n_switch_next_comm_index = 1;
	compact.switch_timestamp = &(uint64_t){ ts_ns + 5 };
	compact.switch_prev_state = &(int64_t){ 1 };
	compact.switch_next_pid = &next;
	compact.switch_next_prio = &(int32_t){ 100 + next };
	compact.switch_next_comm_index = &name;
	compact.n_waking_timestamp = compact.n_waking_pid = compact.n_waking_target_cpu = 1;
	compact.n_waking_prio = compact.n_waking_comm_index = compact.n_waking_common_flags = 1;
	compact.waking_timestamp = &ts_ns;
	compact.waking_pid = &(int32_t){ 9 };
	compact.waking_target_cpu = &(int32_t){ 2 };
	compact.waking_prio = &(int32_t){ -1 };
	compact.waking_comm_index = &(uint32_t){ 1 };
	compact.waking_common_flags = &(uint32_t){ 8 };
	wire_put_message(&f->bundle, 4, &compact.base);
}

static void the_previous_task_carries_over_until_a_loss(void **state)
{
	struct fixture *f = *state;
	put_compact(f, 100, 1, 0);
	assert_ok(send_packet(f, &err));
	put_compact(f, 200, 2, 1);
	PUT_EVENT(f, 202, 330, "\x08\x3c\x10\x00");
	assert_ok(send_packet(f, &err));
	put_compact(f, 300, 3, 0);
	wire_put_uint(&f->bundle, 3, true);
	assert_ok(send_packet(f, &err));

	assert_string_equal(
		read_all(f),
		"200 tid=1 flags=8/0 sched/sched_waking comm=\"b\" pid=9 prio=-1 target_cpu=2\n"
		"202 tid=7 flags=0/0 raw_syscalls/sys_exit id=60 ret=0\n"
		"205 tid=1 flags=0/0 sched/sched_switch prev_comm=\"a\" prev_pid=1 prev_prio=101 "
		"prev_state=1 next_comm=\"b\" next_pid=2 next_prio=102\n"
		"overrun 205..300 lost=0\n");
}

static void typed_events_get_their_symbols_and_late_fields(void **state)
{
	struct fixture *f = *state;
	static const char interned[] = "\xd2\x01\x07\x08\x05\x12\x03run";
	wire_put_bytes(&f->packet, 12, interned, strlen(interned));
	PUT_EVENT(f, 100, 58, "\x08\x01\x10\x05");
	PUT_EVENT(f, 101, 330, "\x08\x01");
	PUT_EVENT(f, 102, 330, "\x08\x02\x10\x03");
	PUT_EVENT(f, 103, 2000, "");
	assert_ok(send_packet(f, &err));

	assert_string_equal(
		read_all(f),
		"100 tid=7 flags=0/0 workqueue/workqueue_execute_start work=1 function=\"run\"\n"
		"101 tid=7 flags=0/0 raw_syscalls/sys_exit id=1\n"
		"102 tid=7 flags=0/0 raw_syscalls/sys_exit id=2 ret=3\n");
	assert_int_equal(perfetto_ftrace_count_unknown(f->reader), 1);
}

static void both_generic_forms_are_read_on_the_boot_clock(void **state)
{
	struct fixture *f = *state;
	PUT_EVENT(f, 100, 327, "\x0a\x03old\x12\x05\x0a\x01n\x28\x06\x12\x07\x0a\x01s\x1a\x02hi");
	PUT_EVENT(f, 101, 70000, "\x10\x09");
	static const char descriptor[] =
		"\x08\xf0\xa2\x04\x12\x0e\x0a\x03new\x12\x07\x0a\x01x\x18\x02\x28\x03\x1a\x01g";
	wire_put_bytes(&f->bundle, 11, descriptor, strlen(descriptor));
	wire_put_uint(&f->bundle, 5, 2);
	wire_put_uint(&f->bundle, 6, 50);
	wire_put_uint(&f->bundle, 7, 1050);
	assert_ok(send_packet(f, &err));

	assert_string_equal(read_all(f), "1100 tid=7 flags=0/0 unknown/old n=6 s=\"hi\"\n"
					 "1101 tid=7 flags=0/0 g/new x=9\n");
}

static void a_name_outside_the_table_is_refused(void **state)
{
	struct fixture *f = *state;
	put_compact(f, 100, 1, 2);
	assert_refused(send_packet(f, &err), "CPU 3 are damaged");
}

int main(void)
{
	const struct CMUnitTest cases[] = {
		cmocka_unit_test_setup_teardown(the_previous_task_carries_over_until_a_loss, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(typed_events_get_their_symbols_and_late_fields,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(both_generic_forms_are_read_on_the_boot_clock,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_name_outside_the_table_is_refused, set_up,
						tear_down),
	};
	return cmocka_run_group_tests(cases, NULL, NULL);
}
