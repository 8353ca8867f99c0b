#include "tests/unit/unit.h"

#include "daemon/tasks/task_filter.h"

/* Above any real id, so that /proc knows nothing of them. */
#define CHILD 5000001
#define JOINER 5000002

/* Stands for a set in the kernel. */
struct copy {
	struct task_follower follower;
	struct tid_list members;
	int32_t dead_tid; /* if not 0, it turns up in each new filling */
	unsigned n_fillings;
};

static bool has(const struct copy *copy, int32_t tid)
{
	for (size_t i = 0; i < copy->members.n; i++)
		if (copy->members.tids[i] == tid)
			return true;
	return false;
}

static int add(struct task_follower *follower, const int32_t *tids, size_t n_tids,
	       struct error *err)
{
	struct copy *copy = container_of(follower, struct copy, follower);
	for (size_t i = 0; i < n_tids; i++)
		if (!has(copy, tids[i]))
			assert_int_equal(tid_list_add(&copy->members, tids[i]), 0);
	return 0;
}

static int replace(struct task_follower *follower, const int32_t *tids, size_t n_tids,
		   struct error *err)
{
	struct copy *copy = container_of(follower, struct copy, follower);
	copy->members.n = 0;
	copy->n_fillings++;
	add(follower, &copy->dead_tid, copy->dead_tid != 0, err);
	return add(follower, tids, n_tids, err);
}

static int list(struct task_follower *follower, struct tid_list *tids, struct error *err)
{
	const struct copy *copy = container_of(follower, struct copy, follower);
	for (size_t i = 0; i < copy->members.n; i++)
		assert_int_equal(tid_list_add(tids, copy->members.tids[i]), 0);
	return 0;
}

struct fixture {
	struct task_filter filter;
	struct copy first, second;
	int32_t self;
	struct error err;
};

static int set_up(void **state)
{
	static struct fixture fixture;
	fixture = (struct fixture){
		.filter = { .is_narrowed = true, .pids = &fixture.self, .n_pids = 1 },
		.first.follower = { replace, add, list },
		.second.follower = { replace, add, list },
		.self = getpid(),
	};
	*state = &fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;
	task_filter_detach(&fixture->filter, &fixture->first.follower);
	task_filter_detach(&fixture->filter, &fixture->second.follower);
	task_filter_deinit(&fixture->filter);
	tid_list_deinit(&fixture->first.members);
	tid_list_deinit(&fixture->second.members);
	return 0;
}

static int attach(struct fixture *fixture, struct copy *copy, bool is_filled)
{
	return task_filter_attach(&fixture->filter, &copy->follower, is_filled, &fixture->err);
}

static void give_birth(struct copy *copy)
{
	add(&copy->follower, &(int32_t){ CHILD }, 1, NULL);
}

static void the_whole_machine_needs_no_copy(void **state)
{
	struct fixture *fixture = *state;
	fixture->filter.is_narrowed = false;
	assert_int_equal(attach(fixture, &fixture->first, false), 0);
	assert_int_equal(fixture->first.n_fillings, 0);
	assert_true(task_filter_has(&fixture->filter, CHILD));
}

static void a_later_follower_gets_the_children_of_an_earlier_one(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(attach(fixture, &fixture->first, false), 0);
	assert_true(task_filter_has(&fixture->filter, fixture->self));
	assert_false(task_filter_has(&fixture->filter, CHILD));

	give_birth(&fixture->first);
	assert_int_equal(attach(fixture, &fixture->second, false), 0);
	assert_true(has(&fixture->second, fixture->self));
	assert_true(has(&fixture->second, CHILD));
	assert_true(task_filter_has(&fixture->filter, CHILD));
}

static void a_follower_that_survived_a_restart_fills_a_new_one(void **state)
{
	struct fixture *fixture = *state;
	fixture->filter.n_pids = 0;
	give_birth(&fixture->second);
	assert_int_equal(attach(fixture, &fixture->first, false), 0);
	assert_int_equal(attach(fixture, &fixture->second, true), 0);

	assert_int_equal(fixture->second.n_fillings, 0);
	assert_int_equal(fixture->first.members.n, 1);
	assert_true(has(&fixture->first, CHILD));
	assert_true(task_filter_has(&fixture->filter, CHILD));
}

static void a_thread_counts_as_recorded_only_if_every_follower_has_it(void **state)
{
	struct fixture *fixture = *state;
	assert_int_equal(attach(fixture, &fixture->first, false), 0);
	assert_int_equal(attach(fixture, &fixture->second, false), 0);
	give_birth(&fixture->first);
	int32_t found[] = { fixture->self, CHILD, JOINER };
	assert_int_equal(task_filter_drop_recorded(&fixture->filter, found, 3), 2);

	give_birth(&fixture->second);
	assert_int_equal(task_filter_drop_recorded(&fixture->filter, found, 2), 1);
	assert_int_equal(found[0], JOINER);

	assert_int_equal(task_filter_widen(&fixture->filter, found, 1, &fixture->err), 0);
	assert_true(has(&fixture->first, JOINER) && has(&fixture->second, JOINER));
}

static void a_dead_id_is_refused_where_it_could_become_another_users(void **state)
{
	struct fixture *fixture = *state;
	fixture->filter.refuses_dead_tids = true;
	fixture->first.dead_tid = CHILD;
	assert_int_equal(attach(fixture, &fixture->first, false), -EAGAIN);
	assert_false(task_filter_has(&fixture->filter, CHILD));

	fixture->first.dead_tid = 0;
	assert_int_equal(attach(fixture, &fixture->first, false), 0);
	assert_false(has(&fixture->first, CHILD));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(the_whole_machine_needs_no_copy),
		TEST(a_later_follower_gets_the_children_of_an_earlier_one),
		TEST(a_follower_that_survived_a_restart_fills_a_new_one),
		TEST(a_thread_counts_as_recorded_only_if_every_follower_has_it),
		TEST(a_dead_id_is_refused_where_it_could_become_another_users),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
