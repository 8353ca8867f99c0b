#include "tests/unit/unit.h"

#include "daemon/triggers/save_limiter.h"

#define SECONDS(n) ((n)*NS_PER_S)
#define DAY_NS SECONDS(86400)
#define _cleanup_limiter_ _cleanup_(save_limiter_deinit)

static const struct save_limiter fresh = {
	.before_ns = SECONDS(10),
	.after_ns = SECONDS(2),
	.cooldown_ns = SECONDS(60),
	.saves_per_day = 5,
	.sole_rule = "runq:1s",
};

static enum verdict fire(struct save_limiter *limiter, uint64_t ts_ns, int32_t tid,
			 uint64_t value_ns)
{
	struct firing firing = {
		.ts_ns = ts_ns, .value_ns = value_ns, .tid = tid, .rule = "runq:1s"
	};
	return save_limiter_offer(limiter, &firing);
}

static void finish(struct save_limiter *limiter, bool is_written)
{
	save_limiter_close(limiter);
	save_limiter_settle(limiter, limiter->to_ns, is_written);
}

static void overlapping_firings_merge_and_the_cooldown_follows(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	assert_int_equal(fire(&limiter, SECONDS(100), 1, SECONDS(1)), VERDICT_OPENED);
	assert_int_equal(limiter.from_ns, SECONDS(90));
	assert_int_equal(fire(&limiter, SECONDS(101), 2, SECONDS(31)), VERDICT_MERGED);
	assert_in_range(limiter.from_ns, SECONDS(69), SECONDS(70) - 1);
	assert_int_equal(limiter.to_ns, SECONDS(102));

	finish(&limiter, true);
	assert_int_equal(fire(&limiter, SECONDS(161), 1, 1), VERDICT_COOLDOWN);
	assert_int_equal(fire(&limiter, SECONDS(162), 1, 1), VERDICT_OPENED);
}

static void a_storm_leaves_the_first_and_the_worst_of_each_rule(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	for (int32_t i = 1; i <= 1000; i++)
		fire(&limiter, SECONDS(100), i, (uint64_t)i);
	struct firing other = { .ts_ns = SECONDS(101), .rule = "manual" };
	save_limiter_offer(&limiter, &other);
	save_limiter_offer(&limiter, &other);

	assert_int_equal(limiter.n_firings, SAVE_FIRINGS_PER_RULE + 1);
	assert_int_equal(limiter.firings[0].tid, 1);
	for (size_t i = 1; i < SAVE_FIRINGS_PER_RULE; i++)
		assert_true(limiter.firings[i].tid > 1001 - SAVE_FIRINGS_PER_RULE);
	assert_int_equal(limiter.n_merged, 1001);
}

static void restart(struct save_limiter *limiter)
{
	_cleanup_buffer_ struct buffer stored = { 0 };
	save_limiter_store(limiter, &stored);
	save_limiter_deinit(limiter);
	*limiter = fresh;
	assert_true(save_limiter_load(limiter, reader_over(stored.data, stored.size)));
}

static void no_day_exceeds_the_cap_whatever_the_restarts(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	uint64_t seed = 6, now_ns = 0, saves_ns[1000];
	size_t n_saves = 0;
	while (now_ns < 30 * DAY_NS) {
		now_ns += random_next(&seed) % SECONDS(random_next(&seed) % 50 ? 100 : 20000);
		if (limiter.n_firings > 0 && now_ns >= limiter.to_ns) {
			saves_ns[n_saves++] = limiter.to_ns;
			finish(&limiter, true);
		}
		fire(&limiter, now_ns, 1, 1);
		if (random_next(&seed) % 10 == 0)
			restart(&limiter);
	}

	for (size_t i = fresh.saves_per_day; i < n_saves; i++)
		assert_true(saves_ns[i] - saves_ns[i - fresh.saves_per_day] >= DAY_NS);
	assert_true(n_saves >= 25 * fresh.saves_per_day);
	assert_int_equal(limiter.n_fired, n_saves + (limiter.n_firings > 0) + limiter.n_merged +
						  limiter.n_suppressed);
}

static void a_failed_save_costs_no_part_of_the_cap(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	for (uint64_t i = 0; i < 2 * fresh.saves_per_day; i++) {
		assert_int_equal(fire(&limiter, SECONDS(100 * i), 1, 1), VERDICT_OPENED);
		finish(&limiter, false);
	}
	assert_int_equal(limiter.n_failed, 2 * fresh.saves_per_day);
}

static void stored_state_that_is_cut_short_is_ignored(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh, next = fresh;
	fire(&limiter, SECONDS(100), 7, 1);
	_cleanup_buffer_ struct buffer stored = { 0 };
	save_limiter_store(&limiter, &stored);

	assert_false(save_limiter_load(&next, reader_over(stored.data, stored.size - 1)));
	assert_int_equal(next.n_fired, 0);
	assert_true(save_limiter_load(&next, reader_over(stored.data, stored.size)));
	assert_memory_equal(next.firings, limiter.firings, sizeof(struct firing));
}

static enum verdict save_kind(struct save_limiter *limiter, uint64_t ts_ns, const char *rule,
			      uint64_t kind)
{
	struct firing firing = { .ts_ns = ts_ns, .kind = kind };
	snprintf(firing.rule, sizeof(firing.rule), "%s", rule);
	enum verdict verdict = save_limiter_offer(limiter, &firing);
	if (verdict == VERDICT_OPENED)
		finish(limiter, true);
	return verdict;
}

static void each_kind_has_its_own_cooldown(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	assert_int_equal(save_kind(&limiter, SECONDS(100), "stall:1s", 1), VERDICT_OPENED);
	restart(&limiter);
	assert_int_equal(save_kind(&limiter, SECONDS(110), "stall:1s", 1), VERDICT_COOLDOWN);
	assert_int_equal(save_kind(&limiter, SECONDS(110), "stall:1s", 2), VERDICT_OPENED);
	assert_int_equal(save_kind(&limiter, SECONDS(120), "event:a/b", 0), VERDICT_OPENED);
}

static void a_noisy_kind_or_rule_leaves_traces_for_the_others(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	limiter.saves_per_day = 24;
	uint64_t now_ns = 0;
	for (int i = 0; i < 50; i++)
		save_kind(&limiter, now_ns += SECONDS(100), "stall:1s", 0);
	assert_int_equal(limiter.n_saved, 12);
	for (uint64_t kind = 1; kind < 50; kind++)
		save_kind(&limiter, now_ns += SECONDS(100), "stall:1s", kind);
	assert_int_equal(limiter.n_saved, 18);
	assert_int_equal(save_kind(&limiter, now_ns, "event:a/b", 0), VERDICT_OPENED);
	assert_int_equal(save_kind(&limiter, now_ns + DAY_NS, "stall:1s", 0), VERDICT_OPENED);
}

static void a_trace_counts_once_written_and_a_lost_one_starts_no_cooldown(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	limiter.saves_per_day = 1;
	fire(&limiter, SECONDS(100), 1, 1);
	save_limiter_close(&limiter);
	assert_int_equal(fire(&limiter, SECONDS(110), 1, 1), VERDICT_COOLDOWN);
	assert_int_equal(limiter.n_saved, 0);

	restart(&limiter);
	save_limiter_settle(&limiter, SECONDS(102), false);
	assert_int_equal(limiter.n_saved, 0);
	assert_int_equal(limiter.n_failed, 1);
	assert_int_equal(fire(&limiter, SECONDS(111), 1, 1), VERDICT_OPENED);
}

static void each_user_has_a_cooldown_and_guests_share_half_the_day(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	limiter.saves_per_day = 24;
	limiter.sole_rule = MANUAL_RULE;
	assert_int_equal(save_kind(&limiter, SECONDS(100), MANUAL_RULE, 1000), VERDICT_OPENED);
	assert_int_equal(save_kind(&limiter, SECONDS(110), MANUAL_RULE, 1000), VERDICT_COOLDOWN);
	assert_int_equal(save_kind(&limiter, SECONDS(110), MANUAL_RULE, 0), VERDICT_OPENED);
	for (uint64_t user = 1001; user < 1050; user++)
		save_kind(&limiter, SECONDS(user), MANUAL_RULE, user);
	assert_int_equal(limiter.n_saved, 1 + 12);
	assert_int_equal(save_kind(&limiter, SECONDS(2000), MANUAL_RULE, 0), VERDICT_OPENED);
}

static void an_incident_takes_over_a_trace_that_was_only_asked_for(void **state)
{
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	save_limiter_offer(&limiter,
			   &(struct firing){ SECONDS(100), .kind = 1000, .rule = MANUAL_RULE });
	assert_true(save_limiter_is_guests(&limiter));
	assert_int_equal(fire(&limiter, SECONDS(101), 1, 1), VERDICT_MERGED);
	assert_int_equal(fire(&limiter, SECONDS(102), 2, 1), VERDICT_MERGED);
	assert_int_equal(limiter.to_ns, SECONDS(103));
	assert_string_equal(limiter.firings[0].rule, "runq:1s");
	assert_string_equal(limiter.firings[1].rule, MANUAL_RULE);
	assert_false(save_limiter_is_guests(&limiter));
}

static void version_1_keeps_its_cooldown_and_its_count(void **state)
{
	/* The version, a range, the cooldown's end, the hour, five counts, and each hour's saves.
	 */
	const uint64_t stored[10 + SAVE_LIMITER_HOURS] = { 1, 0, 0, SECONDS(160), 0, 4, 0, 0,
							   4, 0, 4 };
	_cleanup_limiter_ struct save_limiter limiter = fresh;
	assert_true(save_limiter_load(&limiter, reader_over(stored, sizeof(stored))));
	assert_int_equal(save_kind(&limiter, SECONDS(150), "runq:1s", 0), VERDICT_COOLDOWN);
	assert_int_equal(save_kind(&limiter, SECONDS(160), "runq:1s", 0), VERDICT_OPENED);
	assert_int_equal(save_kind(&limiter, SECONDS(300), "runq:1s", 0), VERDICT_CAPPED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlapping_firings_merge_and_the_cooldown_follows),
		cmocka_unit_test(a_storm_leaves_the_first_and_the_worst_of_each_rule),
		cmocka_unit_test(no_day_exceeds_the_cap_whatever_the_restarts),
		cmocka_unit_test(a_failed_save_costs_no_part_of_the_cap),
		cmocka_unit_test(each_kind_has_its_own_cooldown),
		cmocka_unit_test(a_noisy_kind_or_rule_leaves_traces_for_the_others),
		cmocka_unit_test(a_trace_counts_once_written_and_a_lost_one_starts_no_cooldown),
		cmocka_unit_test(each_user_has_a_cooldown_and_guests_share_half_the_day),
		cmocka_unit_test(an_incident_takes_over_a_trace_that_was_only_asked_for),
		cmocka_unit_test(version_1_keeps_its_cooldown_and_its_count),
		cmocka_unit_test(stored_state_that_is_cut_short_is_ignored),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
