/* From a sleep as the kernel reports it to what a file holds. */
#include "tests/unit/unit.h"

#include <arpa/inet.h>

#include "daemon/perf/sleep_objects.h"
#include "daemon/perf/sleep_stacks.h"

#define NAMES(text) reader_over(text, sizeof(text))

struct rig {
	struct stack_set set;
	struct futex_numbers futexes;
	struct buffer text;
};

static void rig_deinit(struct rig *rig)
{
	stack_set_deinit(&rig->set);
	futex_numbers_deinit(&rig->futexes);
	buffer_deinit(&rig->text);
}

static const struct wait_object *add(struct rig *rig, struct raw_object raw, struct reader path)
{
	struct sleep_record sleep = { .object = raw };
	struct perf_record record = { .wait = { .fixed = &sleep, .path = path } };
	return stack_set_object(&rig->set, sleep_object_add(&rig->set, &rig->futexes, &record));
}

static const char *describe(struct rig *rig, const struct wait_object *object)
{
	buffer_clear(&rig->text);
	wait_object_describe(&rig->set, object, &rig->text);
	return buffer_text(&rig->text);
}

static void a_path_has_its_mount_point_unless_it_was_cut(void **state)
{
	_cleanup_(rig_deinit) struct rig rig = { 0 };
	static const char *const mounts[] = { "/var/lib/db", "/var/lib", "/var", "/" };
	for (size_t i = 0; i < ARRAY_SIZE(mounts); i++) {
		struct raw_object raw = { .kind = OBJECT_FILE, .n_names_in_mount = (uint8_t)i };
		const struct wait_object *object = add(&rig, raw, NAMES("db\0lib\0var"));
		assert_string_equal(describe(&rig, object), "/var/lib/db");
		assert_string_equal(stack_set_text(&rig.set, object->texts[OBJECT_MOUNT]),
				    mounts[i]);
	}

	struct raw_object raw = { .kind = OBJECT_FILE,
				  .n_names_in_mount = 2,
				  .raw_flags = RAW_OBJECT_PATH_IS_CUT };
	const struct wait_object *cut = add(&rig, raw, NAMES("db\0lib"));
	assert_string_equal(describe(&rig, cut), ".../lib/db");
	assert_int_equal(cut->texts[OBJECT_MOUNT], 0);

	raw.raw_flags = RAW_OBJECT_HAS_NO_PATH;
	const struct wait_object *other = add(&rig, raw, NAMES("[eventfd]"));
	assert_string_equal(describe(&rig, other), "[eventfd]");
	assert_int_equal(other->kind, OBJECT_OTHER);
}

static void both_ends_of_a_connection_are_spelt_alike(void **state)
{
	_cleanup_(rig_deinit) struct rig rig = { 0 };
	struct raw_object raw = {
		.kind = OBJECT_SOCKET,
		.ends = { .family = AF_INET6, .protocol = IPPROTO_TCP, .peer_port = htons(80) },
	};
	inet_pton(AF_INET6, "::ffff:10.0.0.1", raw.ends.peer);
	assert_string_equal(describe(&rig, add(&rig, raw, reader_over(NULL, 0))),
			    "tcp 10.0.0.1:80");
	inet_pton(AF_INET6, "fd00::1", raw.ends.peer);
	assert_string_equal(describe(&rig, add(&rig, raw, reader_over(NULL, 0))),
			    "tcp [fd00::1]:80");

	raw.ends = (struct socket_ends){ .family = AF_UNIX };
	assert_string_equal(describe(&rig, add(&rig, raw, reader_over("\0bus", 4))), "unix @bus");
}

static void a_futex_s_number_tells_only_whether_it_is_the_same(void **state)
{
	_cleanup_(rig_deinit) struct rig rig = { 0 };
	struct raw_object raw = { .kind = OBJECT_FUTEX, .id = 0x7f0012345678, .other_pid = 5 };
	uint64_t first = add(&rig, raw, reader_over(NULL, 0))->id;
	assert_int_equal(add(&rig, raw, reader_over(NULL, 0))->id, first);
	raw.id += 4096;
	assert_int_equal(add(&rig, raw, reader_over(NULL, 0))->id, first + 1);
	raw.other_pid++;
	assert_int_equal(add(&rig, raw, reader_over(NULL, 0))->id, first + 2);

	uint64_t last = first + 2;
	for (unsigned i = 0; i < 2 * FUTEXES_MAX; i++) {
		raw.id += 4;
		uint64_t next = add(&rig, raw, reader_over(NULL, 0))->id;
		assert_true(next > last);
		last = next;
	}
	assert_true(rig.futexes.known.n_items <= FUTEXES_MAX);
}

enum function {
	WAKE = 0x10001010,
	BACKLOG = 0x10002010,
	SOFTIRQ = 0x10003010,
	SEND = 0x10004010,
	INTERRUPT = 0x10005010,
	MUTEX = 0x10006010,
};

static struct kallsyms *make_symbols(void)
{
	static const char text[] =
		"10001000 T try_to_wake_up\n10002000 t process_backlog\n"
		"10003000 T __do_softirq\n10004000 T __dev_queue_xmit\n"
		"10005000 T asm_sysvec_apic_timer_interrupt\n10006000 T mutex_lock\n"
		"10007000 T _etext\n";
	struct kallsyms *symbols = NULL;
	assert_ok(kallsyms_parse(text, strlen(text), &symbols, &err));
	return symbols;
}

static void only_a_send_makes_a_softirq_its_thread_s_doing(void **state)
{
	static const struct {
		uint64_t frames[5];
		size_t n_frames, n_kept;
		uint16_t flags;
		enum waker_kind kind;
	} cases[] = {
		{ { WAKE, SEND }, 2, 2, 0, WAKER_TASK },
		{ { WAKE, BACKLOG, SOFTIRQ, SEND }, 4, 4, SLEEP_WOKEN_IN_SOFTIRQ, WAKER_TASK },
		{ { WAKE, SOFTIRQ, SEND }, 3, 2, SLEEP_WOKEN_IN_SOFTIRQ, WAKER_INTERRUPT },
		{ { WAKE, BACKLOG, SOFTIRQ, MUTEX },
		  4,
		  3,
		  SLEEP_WOKEN_IN_SOFTIRQ,
		  WAKER_INTERRUPT },
		{ { WAKE, BACKLOG, SOFTIRQ, INTERRUPT, SEND },
		  5,
		  4,
		  SLEEP_CONTEXT_IS_UNKNOWN,
		  WAKER_INTERRUPT },
		{ { WAKE, MUTEX, INTERRUPT }, 3, 3, 0, WAKER_TASK },
		{ { WAKE, SEND }, 2, 2, SLEEP_WOKEN_IN_HARDIRQ, WAKER_INTERRUPT },
	};
	_cleanup_(kallsyms_freep) struct kallsyms *symbols = make_symbols();
	array_foreach(row, cases) {
		struct sleep_record sleep = { .waker_tid = 7, .flags = row->flags };
		struct perf_record record = { .wait = { .fixed = &sleep } };
		record.wait.stacks[WAKER_KERNEL] = (struct addresses){ row->frames, row->n_frames };
		struct stack_sample sample = { 0 };
		assert_int_equal(waker_kernel_stack(symbols, &record, &sample).n, row->n_kept);
		assert_int_equal(sample.waker, row->kind);
	}
}

static void only_the_start_of_a_function_counts_as_a_callee(void **state)
{
	_cleanup_(kallsyms_freep) struct kallsyms *symbols = make_symbols();
	struct sleep_record sleep = { .flags = SLEEP_LACKS_SCHEDULER, .callee = MUTEX };
	struct perf_record record = { .wait = { .fixed = &sleep } };
	uint64_t frame = SEND, room[SLEEP_KERNEL_DEPTH + 1];
	record.wait.stacks[SLEEPER_KERNEL] = (struct addresses){ &frame, 1 };
	assert_int_equal(sleeper_kernel_stack(symbols, &record, room).n, 1);
	sleep.callee = MUTEX - 0x10;
	assert_int_equal(sleeper_kernel_stack(symbols, &record, room).items[0], sleep.callee);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_has_its_mount_point_unless_it_was_cut),
		cmocka_unit_test(both_ends_of_a_connection_are_spelt_alike),
		cmocka_unit_test(a_futex_s_number_tells_only_whether_it_is_the_same),
		cmocka_unit_test(only_a_send_makes_a_softirq_its_thread_s_doing),
		cmocka_unit_test(only_the_start_of_a_function_counts_as_a_callee),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
