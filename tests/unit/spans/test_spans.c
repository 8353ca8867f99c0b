/* The tracker, from datagrams to spans. Times in its output count from START_NS. */
#include <inttypes.h>

#include "common/base/text.h"
#include "common/spans/span_packets.h"
#include "daemon/spans/tracker.h"
#include "tests/unit/unit.h"

#define START_NS (5000 * NS_PER_S)
#define AT "ts=5000000000"
#define SENT_NS (START_NS + 999)
#define HOST_OFFSET 1000

static struct tracker *tracker;
static struct buffer heard;
static struct span_writer writer;
static int32_t dead_tid;

static void describe(const struct span *span, struct buffer *out)
{
	buffer_printf(out, "%s %s%s%s %d/%d %" PRId64 "-%" PRId64, span_kind_name(span->kind),
		      span->name, *span->id ? "#" : "", span->id, span->pid, span->tid,
		      (int64_t)(span->start_ns - START_NS), (int64_t)(span->end_ns - START_NS));
	if (span->value != 0)
		buffer_printf(out, " =%g", span->value);
	if (!text_equal(span->provider, SPAN_NO_PROVIDER) && span->kind != SPAN_DROPPED)
		buffer_printf(out, " by %s/%s", span->provider, span->version);
	buffer_put_text(out, span->unfinished ? " unfinished\n" : "\n");
}

static bool hear(const struct span_record *record, bool is_heavy, void *userdata)
{
	describe(&record->span, &heard);
	if (writer.info.n_events < 100)
		span_writer_add(&writer, &record->span, (struct span_lives){ 0 });
	return true;
}

static int32_t translate(int32_t pid, int32_t own_tid, uint64_t *cost)
{
	return own_tid == 1 ? pid : own_tid < 100 ? own_tid + HOST_OFFSET : 0;
}

static bool is_alive(int32_t pid, int32_t tid)
{
	return tid != dead_tid;
}

static int set_up(void **state)
{
	dead_tid = 0;
	tracker = tracker_new((struct tracker_hooks){ hear, translate, is_alive }, UINT32_MAX);
	return tracker ? 0 : -1;
}

static int tear_down(void **state)
{
	tracker_free(tracker);
	buffer_deinit(&heard);
	span_writer_deinit(&writer);
	writer = (struct span_writer){ 0 };
	return 0;
}

static bool send_as(int32_t pid, uid_t uid, uint64_t ns, const char *text)
{
	return tracker_take(tracker, &(struct span_sender){ pid, uid, ns }, text, strlen(text),
			    true, ns);
}

static void send_text(const char *text)
{
	assert_true(send_as(50, 7, SENT_NS, text));
}

static void assert_heard(const char *expected)
{
	assert_string_equal(buffer_text(&heard), expected);
	buffer_clear(&heard);
}

static void every_kind_is_tracked_and_survives_the_file_format(void **state)
{
	send_text("provider,version=3 my shop\nthread 2\nbegin,id=r1," AT "100 GET /a b\n"
		  "begin,ts=+10 inner\nstart,id=q,ts=+1,tid=3 query\nend,ts=+9\n"
		  "counter,value=-2.5,ts=+1,future=1 queue\r\n\n");
	send_text("finish,id=q,tid=4," AT "200 query\nend,tid=2,ts=+100\ninstant done");
	const char *expected = "span inner 50/1002 110-120 by my shop/3\n"
			       "counter queue 50/1002 121-121 =-2.5 by my shop/3\n"
			       "async query#q 50/1003 111-200 by my shop/3\n"
			       "span GET /a b#r1 50/1002 100-300 by my shop/3\n"
			       "instant done 50/50 999-999\n";
	assert_heard(expected);

	struct span_cursor cursor = { reader_over(writer.packets.data, writer.packets.size) };
	for (struct span span; span_cursor_next(&cursor, &span);)
		describe(&span, &heard);
	assert_false(reader_failed(&cursor.packets));
	assert_heard(expected);
	assert_int_equal(writer.tids.size, 3 * sizeof(int32_t));
}

static void a_thread_keeps_one_stack_with_times_that_only_grow(void **state)
{
	send_text("begin outer\nbegin,tid=1 inner\nend," AT "005\nend,tid=1");
	assert_heard("span inner 50/50 1000-1001\nspan outer 50/50 999-1002\n");
}

static void a_sender_reaches_neither_anothers_spans_nor_anothers_threads(void **state)
{
	send_text("begin mine\nstart,id=1 mine");
	send_as(60, 8, SENT_NS, "end,pid=50\nfinish,id=1 mine\ninstant,tid=500 forged");
	assert_heard("instant forged 60/0 999-999\n");
}

static void an_end_with_a_name_closes_what_was_left_open_inside(void **state)
{
	send_text("begin," AT "001 a\nbegin,ts=+1 leak\nend,ts=+1 other\nend,ts=+7 a\nend");
	assert_heard("span leak 50/50 2-10 unfinished\nspan a 50/50 1-11\n");
	assert_int_equal(tracker_counts(tracker)->n_unmatched, 2);
}

static void a_finish_may_overtake_its_start(void **state)
{
	send_text("finish,id=1," AT "020 job");
	send_text("start,id=1," AT "010 job\nstart,id=1,ts=+20 job\nstart,id=1,ts=+5 job");
	assert_heard("async job#1 50/50 10-20\nasync job#1 50/50 30-35 unfinished\n");
}

static void bad_lines_cost_only_themselves(void **state)
{
	send_text("hello\nbegin\nstart noid\ncounter,value=nan c\ninstant,ts=x a\nthread -1\n"
		  "instant,ts=1800000000000000000 wall clock\ninstant \x1b[2J\xff\xc3\xa9\xc3");
	tracker_report_drops(tracker);
	assert_heard("instant wall clock 50/50 999-999\ninstant ?[2J?\xc3\xa9? 50/50 999-999\n"
		     "dropped spans dropped 50/0 999-999 =6\n");
	assert_int_equal(tracker_counts(tracker)->n_bad_times, 1);
}

static void a_long_name_is_cut_between_characters(void **state)
{
	_cleanup_buffer_ struct buffer line = { 0 };
	buffer_put_text(&line, "instant x");
	for (int i = 0; i < SPAN_NAME_MAX; i++)
		buffer_put_text(&line, "\xc3\xa9");
	send_text(buffer_text(&line));
	assert_true(text_is_utf8(heard.data, heard.size));
	assert_int_equal(strcspn(buffer_text(&heard) + strlen("instant "), " "), SPAN_NAME_MAX - 1);
}

static void after_a_loss_no_end_closes_the_wrong_span(void **state)
{
	send_text("begin," AT "001 outer\nbegin,ts=+1 inner");
	send_text("dropped,value=1\nbegin," AT "050 next\nend,ts=+1\nend,ts=+1");
	assert_heard("span inner 50/50 2-3 unfinished\nspan outer 50/50 1-4 unfinished\n"
		     "span next 50/50 50-51\n");
}

static void spans_nested_too_deep_leave_the_others_paired(void **state)
{
	send_text("begin outermost");
	for (int i = 0; i < 2 * TRACKER_DEPTH_MAX; i++)
		send_text("begin deep");
	for (int i = 0; i < 2 * TRACKER_DEPTH_MAX; i++)
		send_text("end");
	assert_null(strstr(buffer_text(&heard), "outermost"));
	send_text("end");
	assert_non_null(strstr(buffer_text(&heard), "outermost"));
	assert_int_equal(tracker_counts(tracker)->n_over_limit, TRACKER_DEPTH_MAX + 1);
}

static void the_rate_is_each_users_own_and_renews(void **state)
{
	tracker_set_rate(tracker, 100);
	unsigned n_taken = 0;
	for (int32_t pid = 100; pid < 400; pid++)
		n_taken += send_as(pid, 8, SENT_NS, "instant flood");
	assert_int_equal(n_taken, 50);
	assert_int_equal(tracker_counts(tracker)->n_over_rate, 250);
	assert_true(send_as(50, 7, SENT_NS, "instant other user"));
	assert_true(send_as(100, 8, SENT_NS + 20 * NS_PER_MS, "instant later"));
}

static void messages_that_are_slow_to_read_count_for_more(void **state)
{
	tracker_set_rate(tracker, 100);
	unsigned n_taken = 0;
	for (; send_as(50, 7, SENT_NS, "instant slow"); n_taken++)
		tracker_bill_time(tracker, &(struct span_sender){ 50, 7 }, 10 * NS_PER_US);
	assert_int_equal(n_taken, 5);
}

static void spans_that_never_end_stay_within_their_users_memory(void **state)
{
	send_text("start,id=1," AT "001 patient");
	for (uid_t uid = 100; uid < 106; uid++) {
		for (int i = 0; i < 30000; i++) {
			char line[64];
			snprintf(line, sizeof(line),
				 i % 8 ? "start,id=%d leak" : "begin,tid=%d leak", i);
			send_as((int32_t)uid, uid, SENT_NS + (uint64_t)i * NS_PER_US, line);
		}
		assert_true(tracker_size_bytes(tracker) <=
			    MIN((uid - 99) * TRACKER_USER_MAX_BYTES + 4 * KIB, TRACKER_MAX_BYTES));
	}
	assert_non_null(strstr(buffer_text(&heard), "async leak#1 100/100"));

	buffer_clear(&heard);
	send_text("begin," AT "010 new\nend,ts=+1\nfinish,id=1 patient");
	assert_heard("span new 50/50 10-11\nasync patient#1 50/50 1-999\n");
}

static void what_the_dead_left_open_ends_and_is_forgotten(void **state)
{
	send_text("begin,tid=2 worker\nbegin main\nstart,id=1 job");
	dead_tid = 2 + HOST_OFFSET;
	tracker_sweep(tracker, START_NS + 2000);
	assert_heard("");
	tracker_sweep(tracker, START_NS + 3000);
	assert_heard("span worker 50/1002 999-2000 unfinished\n");

	dead_tid = 50;
	tracker_sweep(tracker, START_NS + 4000);
	tracker_sweep(tracker, START_NS + 100 * NS_PER_S);
	assert_heard(
		"span main 50/50 999-4000 unfinished\nasync job#1 50/50 999-4000 unfinished\n");
	assert_int_equal(tracker_size_bytes(tracker), 0);
}

static void hear_open(const struct span_record *record, void *userdata)
{
	describe(&record->span, &heard);
}

static void open_spans_can_be_seen_and_stay_open(void **state)
{
	send_text("begin," AT "001 outer\nbegin,ts=+1 inner\nfinish,id=1 early");
	tracker_visit_open(tracker, START_NS + 500, hear_open, NULL);
	assert_heard("span inner 50/50 2-500 unfinished\nspan outer 50/50 1-500 unfinished\n");
	send_text("end");
	assert_heard("span inner 50/50 2-999\n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_kind_is_tracked_and_survives_the_file_format),
		TEST(a_thread_keeps_one_stack_with_times_that_only_grow),
		TEST(a_sender_reaches_neither_anothers_spans_nor_anothers_threads),
		TEST(an_end_with_a_name_closes_what_was_left_open_inside),
		TEST(a_finish_may_overtake_its_start),
		TEST(bad_lines_cost_only_themselves),
		TEST(a_long_name_is_cut_between_characters),
		TEST(after_a_loss_no_end_closes_the_wrong_span),
		TEST(spans_nested_too_deep_leave_the_others_paired),
		TEST(the_rate_is_each_users_own_and_renews),
		TEST(messages_that_are_slow_to_read_count_for_more),
		TEST(spans_that_never_end_stay_within_their_users_memory),
		TEST(what_the_dead_left_open_ends_and_is_forgotten),
		TEST(open_spans_can_be_seen_and_stay_open),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
