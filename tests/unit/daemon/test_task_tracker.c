#include "tests/unit/unit.h"

#include <linux/sched.h>
#include <sys/prctl.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/host/pid_namespace.h"
#include "daemon/tasks/proc.h"
#include "daemon/tasks/task_tracker.h"

/* Above any real id, so that /proc knows nothing of them. */
#define PARENT 5000000
#define CHILD 5000001

struct fixture {
	struct task_table *table;
	struct task_filter filter;
	struct task_tracker *tracker;
};

static int set_up(void **state)
{
	static struct fixture fixture;
	fixture.table = task_table_new();
	fixture.filter = (struct task_filter){ .is_narrowed = true };
	fixture.tracker =
		task_tracker_new(&(struct task_tracker_setup){ fixture.table, &fixture.filter });
	*state = &fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;
	task_tracker_free(fixture->tracker);
	task_filter_deinit(&fixture->filter);
	task_table_free(fixture->table);
	return 0;
}

static void take_note(struct fixture *fixture, enum task_note_kind kind, uint64_t ts_ns,
		      int32_t tid, const char *text)
{
	struct task_note note = { .ts_ns = ts_ns, .kind = kind, .tid = tid, .other_tid = PARENT };
	text_copy(note.text, sizeof(note.text), text);
	struct chunk chunk = { .info = { CHUNK_FTRACE, 0, ts_ns, ts_ns, 1 },
			       .notes = &note,
			       .n_notes = 1,
			       .tids = &tid,
			       .n_tids = 1 };
	task_tracker_take(fixture->tracker, &chunk);
}

static const char *name_at(const struct fixture *fixture, int32_t tid, uint64_t ts_ns)
{
	const struct task *task = task_table_find(fixture->table, tid, ts_ns);
	return (task ? task_history_at(&task->names, ts_ns) : NULL) ?: "unknown";
}

static void awkward_names_do_not_upset_stat(void **state)
{
	struct proc_stat stat;
	assert_int_equal(
		proc_parse_stat("7 (a) R 1) S 42 7 7 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 "
				"300 0 0",
				&stat),
		0);
	assert_string_equal(stat.comm, "a) R 1");
	assert_int_equal(stat.ppid, 42);
	assert_int_equal(stat.start_ns, 3 * NS_PER_S);

	assert_int_equal(
		proc_parse_stat("9 (kworker/u8:0-events_unbound) I 2 0 0 0 -1 69238880 0 0 0 "
				"0 0 0 0 0 20 0 1 0 5 0",
				&stat),
		0);
	assert_string_equal(stat.comm, "kworker/u8:0");
	assert_true(stat.is_kthread);
	assert_int_equal(proc_parse_stat("7 (cut short) S 1", &stat), -EBADMSG);
}

static void notes_of_different_cpus_apply_in_time_order(void **state)
{
	struct fixture *fixture = *state;
	take_note(fixture, TASK_NOTE_RENAME, 300, CHILD, "late");
	take_note(fixture, TASK_NOTE_RENAME, 200, CHILD, "renamed");
	task_tracker_settle(fixture->tracker, 50, true);
	take_note(fixture, TASK_NOTE_NEW, 100, CHILD, "born");
	task_tracker_settle(fixture->tracker, 1000, true);

	assert_string_equal(name_at(fixture, CHILD, 150), "born");
	assert_string_equal(name_at(fixture, CHILD, 250), "renamed");
	assert_string_equal(name_at(fixture, CHILD, 350), "late");
	assert_true(task_tracker_covers(fixture->tracker, CHILD));
}

static void an_exited_task_stays_while_a_chunk_mentions_it(void **state)
{
	struct fixture *fixture = *state;
	take_note(fixture, TASK_NOTE_NEW, NS_PER_S, CHILD, "brief");
	take_note(fixture, TASK_NOTE_EXIT, 2 * NS_PER_S, CHILD, "brief");
	task_tracker_settle(fixture->tracker, 100 * NS_PER_S, true);

	assert_int_equal(task_tracker_prune(fixture->tracker, 2 * NS_PER_S), 1);
	assert_string_equal(name_at(fixture, CHILD, 2 * NS_PER_S), "brief");
	assert_int_equal(task_tracker_prune(fixture->tracker, 3 * NS_PER_S), 0);
	assert_null(task_table_find(fixture->table, CHILD, UINT64_MAX));
}

static void a_rename_in_a_gap_gives_no_wrong_name(void **state)
{
	struct fixture *fixture = *state;
	if (!proc_shows_host_pids())
		skip();

	int32_t self = gettid();
	prctl(PR_SET_NAME, "before");
	task_tracker_cover(fixture->tracker, &self, 1, true);
	struct gap gap = { GAP_OVERRUN, 0, clock_boot_ns() };
	prctl(PR_SET_NAME, "after");
	gap.to_ns = clock_boot_ns();
	task_tracker_take(fixture->tracker,
			  &(struct chunk){ .info = { CHUNK_FTRACE, .gap = gap } });
	task_tracker_settle(fixture->tracker, clock_boot_ns(), true);

	assert_string_equal(name_at(fixture, self, gap.from_ns - 1), "before");
	assert_string_equal(name_at(fixture, self, gap.to_ns), "unknown");
	assert_string_equal(name_at(fixture, self, clock_boot_ns()), "after");
}

/* CHILD has two threads of its own name, and at 300 names somebody "worker". */
static void rename_without_pid(struct fixture *fixture)
{
	struct task_note notes[] = {
		{ 100, 0, TASK_NOTE_NEW, CHILD, PARENT, .text = "app" },
		{ 200, CLONE_THREAD, TASK_NOTE_NEW, CHILD + 1, CHILD, .text = "app" },
		{ 201, CLONE_THREAD, TASK_NOTE_NEW, CHILD + 2, CHILD, .text = "app" },
		{ 300, 0, TASK_NOTE_RENAME, CHILD, CHILD, .text = "worker" },
	};
	text_copy(notes[3].text + TASK_NOTE_OLD_NAME_AT, TASK_COMM_BYTES, "app");
	task_tracker_take(fixture->tracker,
			  &(struct chunk){ .notes = notes, .n_notes = ARRAY_SIZE(notes) });
}

static void a_rename_without_pid_waits_for_the_exits_that_explain_it(void **state)
{
	struct fixture *fixture = *state;
	rename_without_pid(fixture);
	task_tracker_settle(fixture->tracker, 400, false);
	task_tracker_settle(fixture->tracker, 400, false);
	take_note(fixture, TASK_NOTE_EXIT, 500, CHILD, "app");
	take_note(fixture, TASK_NOTE_EXIT, 500, CHILD + 1, "app");
	take_note(fixture, TASK_NOTE_EXIT, 500, CHILD + 2, "worker");
	task_tracker_settle(fixture->tracker, 600, false);

	assert_string_equal(name_at(fixture, CHILD, 350), "app");
	assert_string_equal(name_at(fixture, CHILD + 1, 350), "app");
	assert_string_equal(name_at(fixture, CHILD + 2, 250), "app");
	assert_string_equal(name_at(fixture, CHILD + 2, 350), "worker");
}

static void a_rename_that_nothing_explains_gives_no_wrong_name(void **state)
{
	struct fixture *fixture = *state;
	rename_without_pid(fixture);
	take_note(fixture, TASK_NOTE_EXIT, 350, CHILD + 1, "app");
	task_tracker_settle(fixture->tracker, 400, true);

	assert_string_equal(name_at(fixture, CHILD, 250), "app");
	assert_string_equal(name_at(fixture, CHILD, 320), "unknown");
	assert_string_equal(name_at(fixture, CHILD + 2, 320), "unknown");
	assert_string_equal(name_at(fixture, CHILD + 1, 320), "app");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(awkward_names_do_not_upset_stat),
		TEST(notes_of_different_cpus_apply_in_time_order),
		TEST(an_exited_task_stays_while_a_chunk_mentions_it),
		TEST(a_rename_in_a_gap_gives_no_wrong_name),
		TEST(a_rename_without_pid_waits_for_the_exits_that_explain_it),
		TEST(a_rename_that_nothing_explains_gives_no_wrong_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
