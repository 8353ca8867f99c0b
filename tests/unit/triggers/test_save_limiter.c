#include "tests/unit/unit.h"

#include "daemon/triggers/save_limiter.h"

#define SECONDS(n) ((n)*NS_PER_S)
#define DAY_NS SECONDS(86400)
#define _cleanup_gate_ _cleanup_(gate_deinit)

static const struct gate fresh = {
	.before_ns = SECONDS(10),
	.after_ns = SECONDS(2),
	.cooldown_ns = SECONDS(60),
	.saves_per_day = 5,
};

static enum verdict fire(struct gate *gate, uint64_t ts_ns, int32_t tid, uint64_t value_ns)
{
	struct firing firing = {
		.ts_ns = ts_ns, .value_ns = value_ns, .tid = tid, .rule = "runq:1s"
	};
	return gate_offer(gate, &firing);
}

static void overlapping_firings_merge_and_the_cooldown_follows(void **state)
{
	_cleanup_gate_ struct gate gate = fresh;
	assert_int_equal(fire(&gate, SECONDS(100), 1, SECONDS(1)), VERDICT_OPENED);
	assert_int_equal(gate.from_ns, SECONDS(90));
	assert_int_equal(fire(&gate, SECONDS(101), 2, SECONDS(31)), VERDICT_MERGED);
	assert_in_range(gate.from_ns, SECONDS(69), SECONDS(70) - 1);
	assert_int_equal(gate.to_ns, SECONDS(102));

	gate_close(&gate, true);
	assert_int_equal(fire(&gate, SECONDS(161), 1, 1), VERDICT_COOLDOWN);
	assert_int_equal(fire(&gate, SECONDS(162), 1, 1), VERDICT_OPENED);
}

static void a_storm_leaves_the_first_and_the_worst_of_each_rule(void **state)
{
	_cleanup_gate_ struct gate gate = fresh;
	for (int32_t i = 1; i <= 1000; i++)
		fire(&gate, SECONDS(100), i, (uint64_t)i);
	struct firing other = { .ts_ns = SECONDS(101), .rule = "manual" };
	gate_offer(&gate, &other);
	gate_offer(&gate, &other);

	assert_int_equal(gate.n_firings, GATE_FIRINGS_PER_RULE + 1);
	assert_int_equal(gate.firings[0].tid, 1);
	for (size_t i = 1; i < GATE_FIRINGS_PER_RULE; i++)
		assert_true(gate.firings[i].tid > 1001 - GATE_FIRINGS_PER_RULE);
	assert_int_equal(gate.n_merged, 1001);
}

static void restart(struct gate *gate)
{
	_cleanup_buffer_ struct buffer stored = { 0 };
	gate_store(gate, &stored);
	gate_deinit(gate);
	*gate = fresh;
	assert_true(gate_load(gate, reader_over(stored.data, stored.size)));
}

static void no_day_exceeds_the_cap_whatever_the_restarts(void **state)
{
	_cleanup_gate_ struct gate gate = fresh;
	uint64_t seed = 6, now_ns = 0, saves_ns[1000];
	size_t n_saves = 0;
	while (now_ns < 30 * DAY_NS) {
		now_ns += random_next(&seed) % SECONDS(random_next(&seed) % 50 ? 100 : 20000);
		if (gate.n_firings > 0 && now_ns >= gate.to_ns) {
			saves_ns[n_saves++] = gate.to_ns;
			gate_close(&gate, true);
		}
		fire(&gate, now_ns, 1, 1);
		if (random_next(&seed) % 10 == 0)
			restart(&gate);
	}

	for (size_t i = fresh.saves_per_day; i < n_saves; i++)
		assert_true(saves_ns[i] - saves_ns[i - fresh.saves_per_day] >= DAY_NS);
	assert_true(n_saves >= 25 * fresh.saves_per_day);
	assert_int_equal(gate.n_fired,
			 n_saves + (gate.n_firings > 0) + gate.n_merged + gate.n_suppressed);
}

static void a_failed_save_costs_no_part_of_the_cap(void **state)
{
	_cleanup_gate_ struct gate gate = fresh;
	for (uint64_t i = 0; i < 2 * fresh.saves_per_day; i++) {
		assert_int_equal(fire(&gate, SECONDS(100 * i), 1, 1), VERDICT_OPENED);
		gate_close(&gate, false);
	}
	assert_int_equal(gate.n_failed, 2 * fresh.saves_per_day);
}

static void stored_state_that_is_cut_short_is_ignored(void **state)
{
	_cleanup_gate_ struct gate gate = fresh, next = fresh;
	fire(&gate, SECONDS(100), 7, 1);
	_cleanup_buffer_ struct buffer stored = { 0 };
	gate_store(&gate, &stored);

	assert_false(gate_load(&next, reader_over(stored.data, stored.size - 1)));
	assert_int_equal(next.n_fired, 0);
	assert_true(gate_load(&next, reader_over(stored.data, stored.size)));
	assert_memory_equal(next.firings, gate.firings, sizeof(struct firing));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlapping_firings_merge_and_the_cooldown_follows),
		cmocka_unit_test(a_storm_leaves_the_first_and_the_worst_of_each_rule),
		cmocka_unit_test(no_day_exceeds_the_cap_whatever_the_restarts),
		cmocka_unit_test(a_failed_save_costs_no_part_of_the_cap),
		cmocka_unit_test(stored_state_that_is_cut_short_is_ignored),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
