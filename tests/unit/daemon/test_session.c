#include "tests/unit/unit.h"

#include "common/base/clock.h"
#include "daemon/session/internal.h"

static void a_session_never_records_again(void **state)
{
	for (enum session_state from = SESSION_RECORDING; from <= SESSION_HANDED_OVER; from++) {
		assert_false(session_state_can_change(from, SESSION_STARTING));
		assert_false(session_state_can_change(from, SESSION_RECORDING));
		assert_false(session_state_can_change(SESSION_HANDED_OVER, from));
	}
	assert_true(session_state_can_change(SESSION_HALTED, SESSION_WRITING));
}

static void asking_for_a_save_runs_no_flush_until_the_loop_turns(void **state)
{
	struct daemon daemon = { .spool = spool_new("/nonexistent") };
	assert_true(sd_event_new(&daemon.loop) >= 0);
	Tracedd__SessionSpec spec = TRACEDD__SESSION_SPEC__INIT;
	spec.name = "flight";
	struct session *session = session_alloc(&daemon, &spec, 0, true);
	assert_non_null(session);
	session_state_change(&session->state, SESSION_RECORDING);

	struct time_range range = { 1, clock_boot_ns() };
	/* Guests get the first half of the places, and none of the rest. */
	for (int half = 0; half < 2; half++) {
		bool is_guests = half == 0;
		for (unsigned i = 0; i < SAVES_PENDING_MAX / 2; i++)
			assert_ok(source_save(&session->context, range, NULL, 0, is_guests, &err));
		assert_int_equal(source_save(&session->context, range, NULL, 0, is_guests, NULL),
				 -EBUSY);
	}
	assert_int_equal(session->clock.settled_ns, 0);
	assert_int_equal(session->saves.n_due, SAVES_PENDING_MAX);
	assert_true(sd_event_prepare(daemon.loop) > 0);

	session_free(session, TEARDOWN_STOP);
	sd_event_unref(daemon.loop);
	spool_free(daemon.spool);
}

static void what_the_queue_drops_is_a_gap_of_its_own_kind(void **state)
{
	sd_event *loop;
	struct chunk_queue queue;
	assert_true(sd_event_new(&loop) >= 0);
	assert_ok(chunk_queue_init(&queue, loop, NULL, NULL, &err));
	chunk_queue_drop(&queue, &(struct chunk_info){ CHUNK_SAMPLES, 0, 10, 20, .n_events = 3 });
	chunk_queue_drop(&queue, &(struct chunk_info){ CHUNK_FTRACE, 1, 30, 40, .n_events = 5 });

	struct chunk *events = chunk_queue_take(&queue), *samples = events->next;
	assert_true(events->info.kind == CHUNK_FTRACE && events->info.gap.n_lost == 5);
	assert_true(samples->info.kind == CHUNK_SAMPLES && samples->info.gap.n_lost == 3);
	assert_int_equal(events->info.gap.from_ns, 30);
	assert_null(samples->next);

	chunk_free(events);
	chunk_free(samples);
	chunk_queue_deinit(&queue);
	sd_event_unref(loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_session_never_records_again),
		cmocka_unit_test(asking_for_a_save_runs_no_flush_until_the_loop_turns),
		cmocka_unit_test(what_the_queue_drops_is_a_gap_of_its_own_kind),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
