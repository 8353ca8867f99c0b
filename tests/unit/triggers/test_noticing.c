#include "tests/unit/unit.h"

#include <inttypes.h>

#include "daemon/notice/explain_budget.h"
#include "daemon/notice/suspicions.h"
#include "daemon/stall_log/known_stalls.h"

#define MS(n) ((n)*NS_PER_MS)

/* Whether waits of 300 ms in each 700 raise a suspicion. */
static bool comb_raises(struct suspicions *suspicions, uint64_t at_ns, uint64_t n_pieces)
{
	suspicion_batch_clear(&suspicions->batch);
	for (uint64_t i = 0; i < n_pieces; i++, at_ns += MS(700))
		suspicions_add(suspicions, &(struct stall_sign){ at_ns, at_ns + MS(700), MS(300), 7,
								 7, SIGN_CPU_WAIT, SIGN_FIRM });
	return suspicions->batch.first_ns;
}

static void a_comb_is_suspected_until_it_has_twice_come_to_nothing(void **state)
{
	static struct suspicions suspicions = { .min_ns = MS(500) };
	assert_false(comb_raises(&suspicions, MS(10000), 1));
	assert_true(comb_raises(&suspicions, MS(20000), 2));
	assert_true(comb_raises(&suspicions, MS(30000), 2));
	assert_false(comb_raises(&suspicions, MS(40000), 2));
	assert_true(comb_raises(&suspicions, MS(50000), 3));
	suspicions_confirm(&suspicions, 7);
	assert_true(comb_raises(&suspicions, MS(60000), 2));
}

/* Returns whether it was allowed. */
static bool try_run(struct explain_budget *budget, struct explain_run run, uint64_t cpu_ns)
{
	if (!explain_budget_allows(budget, &run))
		return false;
	run.ended_ns = run.began_ns + cpu_ns;
	run.cpu_ns = cpu_ns;
	explain_budget_charge(budget, &run);
	return true;
}

static void endless_suspicions_of_all_kinds_stay_within_the_budget(void **state)
{
	struct explain_budget budget = { .percent = 2 };
	uint64_t seed = 1, used_ns = 0, day_ns = 86400 * NS_PER_S;
	for (uint64_t now_ns = NS_PER_S; now_ns < day_ns; now_ns += MS(700)) {
		struct explain_run run = { random_next(&seed) % 4, random_next(&seed) % 2,
					   random_next(&seed) % 100, now_ns,
					   random_next(&seed) % 2 };
		used_ns += try_run(&budget, run, MS(600)) * MS(600);
	}
	assert_in_range(used_ns, day_ns / 100, day_ns / 50);
}

static void a_storm_stays_within_the_budget_and_leaves_the_savings(void **state)
{
	struct explain_budget budget = { .percent = 2 };
	uint64_t used_ns = 0, now_ns = NS_PER_S, storm_ns = 600 * NS_PER_S;
	for (; now_ns < storm_ns; now_ns += MS(700))
		if (try_run(&budget, (struct explain_run){ SIGN_CERTAIN, false, 300, now_ns },
			    MS(900)))
			used_ns += MS(900);
	assert_in_range(used_ns, storm_ns / 100, storm_ns / 50);

	for (int incident = 0; incident < 30; incident++) {
		now_ns += MS(30000);
		assert_true(try_run(&budget, (struct explain_run){ SIGN_CERTAIN, false, 3, now_ns },
				    MS(1000)));
	}
}

static void a_kill_is_explained_after_stalls_have_spent_the_budget(void **state)
{
	struct explain_budget budget = { .percent = 2 };
	struct explain_run stall = { SIGN_CERTAIN, false, 1, MS(1000) };
	struct explain_run kill = { SIGN_KILLED, false, 500, MS(90000) };
	assert_true(try_run(&budget, stall, MS(60000)));
	stall.began_ns = kill.began_ns;
	assert_false(try_run(&budget, stall, MS(1)));
	assert_true(try_run(&budget, kill, MS(5000)));
	kill.began_ns += MS(30000);
	assert_false(try_run(&budget, kill, MS(1)));
}

static struct json_object *make_row(const char *id, uint64_t from_ns, uint64_t to_ns, bool ongoing)
{
	char line[256];
	int size = snprintf(line, sizeof(line),
			    "{\"id\":\"%s\",\"mechanism\":\"disk\",\"tid\":7,\"count\":1,"
			    "\"start_ns\":%" PRIu64 ",\"duration_ns\":%" PRIu64 ",\"ongoing\":%s}",
			    id, from_ns, to_ns - from_ns, ongoing ? "true" : "false");
	return row_parse(line, (size_t)size);
}

static void a_stall_that_is_seen_again_counts_once(void **state)
{
	static struct known_stalls known;
	_cleanup_row_ struct json_object *first = make_row("a", 100, 300, true),
					 *end = make_row("b", 200, 900, false),
					 *again = make_row("b", 200, 900, false);
	struct row_news news;
	assert_true(known_stalls_take_row(&known, first, &news));
	assert_true(news.n_stalls == 1 && news.total_ns == 200);
	assert_true(known_stalls_take_row(&known, end, &news));
	assert_true(news.n_stalls == 0 && news.total_ns == 600);
	assert_string_equal(row_text(end, "id"), "a");
	assert_int_equal(row_number(end, "duration_ns"), 800);
	assert_false(known_stalls_take_row(&known, again, &news));
	known_stalls_deinit(&known);
}

static void a_comb_that_seemed_to_have_ended_can_go_on(void **state)
{
	static struct known_stalls known;
	_cleanup_row_ struct json_object *first = make_row("a", MS(1000), MS(3000), false);
	_cleanup_row_ struct json_object *later = make_row("b", MS(2000), MS(9000), false);
	struct row_news news;
	assert_true(known_stalls_take_row(&known, first, &news));
	assert_true(known_stalls_take_row(&known, later, &news));
	assert_true(news.n_stalls == 0 && news.total_ns == MS(6000));
	assert_string_equal(row_text(later, "id"), "a");
	assert_int_equal(row_number(later, "duration_ns"), MS(8000));
	known_stalls_deinit(&known);
}

static void a_kill_within_a_stall_counts_once_by_itself(void **state)
{
	static struct known_stalls known;
	_cleanup_row_ struct json_object *stall = make_row("a", 100, 300, true),
					 *kill = make_row("b", 200, 201, false);
	json_object_object_add(kill, "killed", json_object_new_boolean(true));
	struct row_news news;
	assert_true(known_stalls_take_row(&known, stall, &news));
	assert_true(known_stalls_take_row(&known, kill, &news));
	assert_int_equal(news.n_stalls, 1);
	assert_string_equal(row_text(kill, "id"), "b");
	assert_false(known_stalls_take_row(&known, kill, &news));
	known_stalls_deinit(&known);
}

static void what_is_no_row_is_refused(void **state)
{
	static const char *const lines[] = { "", "[]", "null", "{\"id\":1}", "{\"id\":\"\xff\"}",
					     "{" };
	array_foreach(line, lines)
		assert_null(row_parse(*line, strlen(*line)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_comb_is_suspected_until_it_has_twice_come_to_nothing),
		cmocka_unit_test(endless_suspicions_of_all_kinds_stay_within_the_budget),
		cmocka_unit_test(a_storm_stays_within_the_budget_and_leaves_the_savings),
		cmocka_unit_test(a_kill_is_explained_after_stalls_have_spent_the_budget),
		cmocka_unit_test(a_stall_that_is_seen_again_counts_once),
		cmocka_unit_test(a_comb_that_seemed_to_have_ended_can_go_on),
		cmocka_unit_test(a_kill_within_a_stall_counts_once_by_itself),
		cmocka_unit_test(what_is_no_row_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
