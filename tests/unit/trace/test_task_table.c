#include <linux/sched.h>

#include "common/base/text.h"
#include "common/trace/task_table.h"
#include "tests/unit/unit.h"

#define S NS_PER_S
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void note(struct task_table *table, uint64_t ts_ns, enum task_note_kind kind, int32_t tid,
		 int32_t other_tid, uint64_t clone_flags, const char *text)
{
	struct task_note made = { ts_ns, clone_flags, kind, tid, other_tid };
	text_copy(made.text, sizeof(made.text), text);
	assert_int_equal(task_table_apply(table, &made), 0);
}

static const char *name_at(const struct task_table *table, int32_t tid, uint64_t ts_ns)
{
	const struct task *task = task_table_find(table, tid, ts_ns);
	const char *name = task ? task_history_at(&task->names, ts_ns) : NULL;
	return name ? name : "?";
}

static const char *cgroup_at(const struct task_table *table, int32_t tid, uint64_t ts_ns)
{
	return task_history_at(&task_table_find(table, tid, ts_ns)->cgroups, ts_ns);
}

static int set_up(void **state)
{
	struct task_table *table = *state = task_table_new();
	struct task *shell = task_table_add(table, 50, 0);
	shell->pid = 50;
	shell->ppid = 1;
	shell->uid = 1000;
	return task_table_set_name(table, shell, 0, "sh") |
	       task_table_set_cgroup(table, shell, 0, "/a.service");
}

static int tear_down(void **state)
{
	task_table_free(*state);
	return 0;
}

static void a_reused_pid_is_a_second_process(void **state)
{
	note(*state, 1 * S, TASK_NOTE_NEW, 100, 50, 0, "first");
	note(*state, 2 * S, TASK_NOTE_EXIT, 100, 0, 0, "first");
	note(*state, 3 * S, TASK_NOTE_NEW, 100, 50, 0, "second");
	note(*state, 4 * S, TASK_NOTE_FREE, 100, 0, 0, "");

	assert_int_equal(task_table_count(*state), 3);
	assert_string_equal(name_at(*state, 100, S - 1), "?");
	assert_string_equal(name_at(*state, 100, 3 * S - 1), "first");
	assert_string_equal(name_at(*state, 100, 3 * S), "second");
	assert_int_equal(task_table_find(*state, 100, 2 * S)->end_ns, 2 * S);
	assert_int_equal(task_table_find(*state, 100, UINT64_MAX)->end_ns, 0);
}

static void a_new_task_takes_after_its_creator(void **state)
{
	note(*state, 1 * S, TASK_NOTE_NEW, 100, 50, CLONE_NEWPID, "sh");
	note(*state, 2 * S, TASK_NOTE_NEW, 101, 100, CLONE_THREAD, "sh");
	note(*state, 3 * S, TASK_NOTE_NEW, 102, 101, CLONE_INTO_CGROUP, "sh");
	note(*state, 4 * S, TASK_NOTE_CGROUP, 100, 0, 0, "/b.service");

	const struct task *thread = task_table_find(*state, 101, 5 * S);
	assert_int_equal(thread->pid, 100);
	assert_int_equal(thread->ppid, 50);
	assert_int_equal(thread->ns_pid, 1);
	assert_int_equal(thread->uid, 1000);
	assert_string_equal(cgroup_at(*state, 101, 3 * S), "/a.service");
	assert_string_equal(cgroup_at(*state, 101, 4 * S), "/b.service");
	assert_int_equal(task_table_find(*state, 102, 5 * S)->ppid, 100);
	assert_null(cgroup_at(*state, 102, 5 * S));
}

static void a_thread_that_execs_takes_over_its_process(void **state)
{
	note(*state, 1 * S, TASK_NOTE_NEW, 51, 50, CLONE_THREAD, "sh");
	note(*state, 2 * S, TASK_NOTE_EXIT, 50, 0, 0, "sh");
	note(*state, 3 * S, TASK_NOTE_RENAME, 50, 0, 0, "real");
	note(*state, 4 * S, TASK_NOTE_EXEC, 50, 51, 0, "");

	assert_int_equal(task_table_count(*state), 2);
	assert_string_equal(name_at(*state, 50, 2 * S), "sh");
	assert_string_equal(name_at(*state, 50, 3 * S), "real");
	assert_int_equal(task_table_find(*state, 50, 5 * S)->end_ns, 0);
	assert_int_equal(task_table_find(*state, 51, 5 * S)->end_ns, 4 * S);
}

static void a_task_seen_in_proc_and_then_created_is_one(void **state)
{
	assert_non_null(task_table_add(*state, 100, S));
	note(*state, S + 9 * NS_PER_MS, TASK_NOTE_NEW, 100, 50, 0, "sh");
	assert_int_equal(task_table_count(*state), 2);
}

static void a_name_that_is_forgotten_is_unknown_not_wrong(void **state)
{
	char name[16];
	for (uint64_t i = 1; i <= 3 * TASK_LABELS_MAX; i++) {
		snprintf(name, sizeof(name), "n%d", (int)i);
		note(*state, i, TASK_NOTE_RENAME, 50, 0, 0, name);
	}
	struct task *task = task_table_find(*state, 50, 0);
	assert_in_range(task->names.n_labels, 1, TASK_LABELS_MAX);
	assert_string_equal(name_at(*state, 50, 10), "?");
	assert_string_equal(name_at(*state, 50, 3000), "n3000");

	task_table_forget(*state, 3050);
	assert_string_equal(name_at(*state, 50, 3049), "?");
	assert_string_equal(name_at(*state, 50, 3050), "n3050");
	assert_string_equal(cgroup_at(*state, 50, 3050), "/a.service");
	assert_int_equal(task_table_set_name(*state, task, S, ""), 0);
	assert_string_equal(name_at(*state, 50, S), "?");
}

static bool keep_odd_starts(struct task *task, void *n_visited)
{
	++*(size_t *)n_visited;
	return task->start_ns % 2;
}

static void a_visitor_removes_any_of_the_lives(void **state)
{
	uint64_t seed = 1;
	size_t n_odd = 0, n_visited = 0;
	for (int i = 0; i < 2000; i++) {
		size_t before = task_table_count(*state);
		uint64_t start_ns = random_next(&seed) % 8;
		assert_non_null(task_table_add(*state, random_next(&seed) % 700, start_ns));
		n_odd += start_ns % 2 && task_table_count(*state) > before;
	}
	size_t n_tasks = task_table_count(*state);
	task_table_visit(*state, keep_odd_starts, &n_visited);
	assert_int_equal(n_visited, n_tasks);
	assert_int_equal(task_table_count(*state), n_odd);
	task_table_visit(*state, keep_odd_starts, &n_visited);
	assert_int_equal(n_visited, n_tasks + n_odd);
}

static void later_records_add_to_earlier_ones(void **state)
{
	/* 14 letters and half a character. */
	const char *odd_name = "abcdefghijklmn\xc3";
	struct task *task = task_table_find(*state, 50, 0);
	_cleanup_buffer_ struct buffer packets = { 0 };
	task->cmdline = memcpy(malloc(6), "sh\0-c", task->cmdline_bytes = 6);
	task_put_packets(task, 0, &packets);
	note(*state, 2 * S, TASK_NOTE_RENAME, 50, 0, 0, odd_name);
	note(*state, 3 * S, TASK_NOTE_EXIT, 50, 0, 0, odd_name);
	task_table_forget(*state, 3 * S);
	task_put_packets(task, 0, &packets);

	_cleanup_(task_table_freep) struct task_table *loaded = task_table_new();
	assert_ok(task_table_load(loaded, reader_over(packets.data, packets.size), &err));
	assert_int_equal(task_table_count(loaded), 1);
	assert_string_equal(name_at(loaded, 50, S), "sh");
	assert_string_equal(name_at(loaded, 50, 2 * S), odd_name);
	task = task_table_find(loaded, 50, 0);
	assert_int_equal(task->end_ns, 3 * S);
	assert_int_equal(task->uid, 1000);
	assert_memory_equal(task->cmdline, "sh\0-c", 6);
	assert_refused(task_table_load(loaded, reader_over(packets.data, packets.size - 1), &err),
		       "damaged");
}

static const char *name_late(const char *path, void *userdata)
{
	return cgroup_path_is_in_container(path) ? *(const char **)userdata : NULL;
}

static const char *container_at(struct task_table *table, int32_t tid, uint64_t ts_ns)
{
	return task_cgroup_label_at(task_table_find(table, tid, ts_ns), ts_ns).container ?: "";
}

static void a_name_that_comes_late_reaches_the_file(void **state)
{
	const char *known = NULL;
	task_table_set_namer(*state, name_late, &known);
	struct task *task = task_table_add(*state, 500, 10);
	assert_int_equal(task_table_set_cgroup(*state, task, 10, "/docker/" ID), 0);
	_cleanup_buffer_ struct buffer packets = { 0 };
	task_put_packets(task, 0, &packets);

	known = "web nginx:1   docker";
	task->changed = 0;
	task_table_name_containers(*state, 0);
	assert_true(task->changed);
	known = "renamed nginx:1   docker";
	task_table_name_containers(*state, 0);
	task_table_forget(*state, 20);
	task_put_packets(task, 0, &packets);

	_cleanup_(task_table_freep) struct task_table *loaded = task_table_new();
	assert_ok(task_table_load(loaded, reader_over(packets.data, packets.size), &err));
	assert_string_equal(container_at(loaded, 500, 10), "web nginx:1   docker");
}

#define table_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		table_test(a_reused_pid_is_a_second_process),
		table_test(a_new_task_takes_after_its_creator),
		table_test(a_thread_that_execs_takes_over_its_process),
		table_test(a_task_seen_in_proc_and_then_created_is_one),
		table_test(a_name_that_is_forgotten_is_unknown_not_wrong),
		table_test(a_visitor_removes_any_of_the_lives),
		table_test(later_records_add_to_earlier_ones),
		table_test(a_name_that_comes_late_reaches_the_file),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
