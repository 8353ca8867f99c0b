/* Pages and records, as the ring buffer lays them out. */
#include "common/base/wire.h"
#include "common/ftrace/bytes.h"
#include "tests/unit/ftrace/rig.h"

/* As the kernel's int flags look in an 8-byte commit word. */
#define MISSED_EVENTS UINT64_C(0xffffffff80000000)
#define MISSED_STORED (UINT64_C(1) << 30)

#define LINE(ts, n) #ts " tid=7 flags=0/0 test/tick n=" #n "\n"

static struct rig *new_rig(struct rig_options options)
{
	struct rig *rig = rig_new(options);
	rig_add_format(rig, "test", FORMAT("tick", 5, FIELD("u32 n", 8, 4, 0), "\"\""));
	return rig;
}

static void tick_sized(struct rig *rig, uint64_t ts_ns, uint32_t n, size_t size)
{
	struct raw raw = raw_new(5, 7);
	raw_set(&raw, 8, 4, n);
	rig_record(rig, ts_ns, raw.bytes, size);
}

static void tick(struct rig *rig, uint64_t ts_ns, uint32_t n)
{
	tick_sized(rig, ts_ns, n, 12);
}

static void a_blank_page_is_counted_and_skipped(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = new_rig((struct rig_options){ 0 });
	rig_end_page(rig, 0, 0);
	tick(rig, 2000, 1);
	assert_string_equal(rig_text(rig), LINE(2000, 1));
	assert_int_equal(transcoder_counts(rig->transcoder)->n_bad_pages, 1);
}

static void a_commit_past_the_end_is_a_gap_and_the_next_page_decodes(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = new_rig((struct rig_options){ 0 });
	tick(rig, 2000, 1);
	rig_end_page(rig, 0, 0);
	tick(rig, 3000, 2);
	rig_end_page(rig, 4096, 0);
	tick(rig, 4000, 3);
	assert_string_equal(rig_text(rig),
			    LINE(2000, 1) "damaged 2000..4000 lost=0\n" LINE(4000, 3));

	const struct transcoder_counts *counts = transcoder_counts(rig->transcoder);
	assert_int_equal(counts->n_bad_pages, 1);
	assert_int_equal(counts->n_records, 2);
	assert_int_equal(counts->last_ns, 4000);
}

static void a_record_past_the_commit_keeps_those_before_it(void **state)
{
	const uint32_t headers[][2] = { { 28, 0 }, { 0, 5000 }, { 0, 0 }, { 29, 0 } };
	array_foreach(header, headers) {
		_cleanup_(rig_freep) struct rig *rig = new_rig((struct rig_options){ 0 });
		tick(rig, 2000, 1);
		rig_put_header(rig, (*header)[0], 1, (*header)[1]);
		assert_string_equal(rig_text(rig), LINE(2000, 1) "damaged 2000..2000 lost=0\n");
	}
}

static void sizes_come_from_header_page(void **state)
{
	const struct rig_options layouts[] = {
		{ .page_bytes = 16 * KIB },
		{ .page_bytes = 64 * KIB },
		{ .page_bytes = 4 * KIB, .long_bytes = 4 },
	};
	array_foreach(layout, layouts) {
		_cleanup_(rig_freep) struct rig *rig = new_rig(*layout);
		_cleanup_buffer_ struct buffer expected = { 0 };
		assert_int_equal(plan_set_page_bytes(rig->plans), layout->page_bytes);
		for (uint32_t n = 0; n < 10000; n++) {
			tick(rig, 2000 + n, n);
			buffer_printf(&expected, "%u tid=7 flags=0/0 test/tick n=%u\n", 2000 + n,
				      n);
		}
		assert_string_equal(rig_text(rig), buffer_text(&expected));
	}
}

static void an_unusable_header_page_is_refused(void **state)
{
	static const char text[] = FIELD("u64 timestamp", 0, 8, 0) FIELD("char data", 16, 4080, 0);
	struct plan_set *plans;
	assert_refused(plan_set_new(text, strlen(text), NULL, NULL, &plans, &err), "header_page");
}

static void extends_discards_and_long_records_keep_time(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = new_rig((struct rig_options){ 0 });
	tick(rig, 2000, 1);
	tick(rig, 90000002000, 2);
	tick_sized(rig, 90000002005, 3, 600);

	/* A discarded event of 12 bytes, 100 ns later. */
	rig_put_header(rig, 29, 100, 12);
	rig_put_header(rig, 1, 2, 3);
	rig->last_ns += 100;
	tick(rig, 90000002200, 4);

	/* Padding without a time ends the page. */
	rig_put_header(rig, 29, 0, 0);
	tick(rig, 90000002300, 5);
	assert_string_equal(rig_text(rig), LINE(2000, 1) LINE(90000002000, 2) LINE(90000002005, 3)
						   LINE(90000002200, 4));
}

static void stamp(struct rig *rig, uint64_t ts_ns)
{
	rig_put_header(rig, 31, ts_ns & ((1 << 27) - 1), (uint32_t)(ts_ns >> 27));
	rig->last_ns = ts_ns;
}

static void absolute_stamps_take_their_top_bits_from_the_page(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = new_rig((struct rig_options){ 0 });
	tick(rig, 5000, 1);
	stamp(rig, 4000);
	tick(rig, 4001, 2);
	rig_end_page(rig, 0, 0);

	/* The second stamp wraps around its 59 bits. */
	tick(rig, (UINT64_C(3) << 59) - 100, 3);
	stamp(rig, (UINT64_C(3) << 59) - 50);
	tick(rig, (UINT64_C(3) << 59) - 50, 4);
	stamp(rig, (UINT64_C(3) << 59) + 6);
	tick(rig, (UINT64_C(3) << 59) + 7, 5);
	assert_string_equal(rig_text(rig),
			    LINE(5000, 1) LINE(4001, 2) LINE(1729382256910270364, 3)
				    LINE(1729382256910270414, 4) LINE(1729382256910270471, 5));
}

static void missed_events_open_a_chunk_with_a_gap(void **state)
{
	for (unsigned long_bytes = 4; long_bytes <= 8; long_bytes += 4) {
		_cleanup_(rig_freep) struct rig *rig =
			new_rig((struct rig_options){ .long_bytes = long_bytes });
		tick(rig, 2000, 1);
		rig_end_page(rig, MISSED_EVENTS | MISSED_STORED, 41);
		tick(rig, 3000, 2);
		rig_end_page(rig, MISSED_EVENTS, 0);
		assert_string_equal(rig_text(rig),
				    "overrun 1000..2000 lost=41\n" LINE(
					    2000, 1) "overrun 2000..3000 lost=0\n" LINE(3000, 2));
		assert_int_equal(rig->n_chunks, 2);
	}
}

static uint64_t add_hundred(void *userdata, uint64_t stored)
{
	return stored + 100;
}

static void the_owner_may_supply_the_count(void **state)
{
	_cleanup_(rig_freep) struct rig *rig =
		new_rig((struct rig_options){ .count_lost = add_hundred });
	tick(rig, 2000, 1);
	rig_end_page(rig, MISSED_EVENTS, 0);
	assert_string_equal(rig_text(rig), "overrun 1000..2000 lost=100\n" LINE(2000, 1));
}

static void unknown_and_short_records_make_one_counted_gap(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = new_rig((struct rig_options){ 0 });
	rig_record(rig, 2000, raw_new(4, 7).bytes, 12);
	tick(rig, 2001, 1);
	rig_record(rig, 2002, raw_new(60000, 7).bytes, 12);
	tick_sized(rig, 2003, 2, 8);
	tick(rig, 2004, 3);
	assert_string_equal(rig_text(rig),
			    LINE(2001, 1) LINE(2004, 3) "damaged 2000..2003 lost=3\n");
}

static void chunks_are_sealed_as_they_fill(void **state)
{
	_cleanup_(rig_freep) struct rig *rig = new_rig((struct rig_options){ .chunk_bytes = 8192 });
	for (uint32_t n = 0; n < 5000; n++)
		tick(rig, 2000 + n, n);
	assert_in_range(rig->n_chunks, 5, 12);

	rig_flush(rig);
	size_t n_chunks = rig->n_chunks;
	rig_flush(rig);
	assert_int_equal(rig->n_chunks, n_chunks);
}

static void the_fast_varint_equals_the_plain_one(void **state)
{
	uint64_t seed = 1;
	for (unsigned i = 0; i < 64 * 100; i++) {
		uint64_t bit = UINT64_C(1) << i % 64;
		uint64_t value = i < 64 ? bit : i < 128 ? bit - 1 : random_next(&seed) >> i % 64;
		uint8_t fast[VARINT_ROOM_BYTES], plain[WIRE_VARINT_MAX_BYTES];
		ptrdiff_t size = wire_store_varint(plain, value) - plain;
		assert_int_equal(store_varint(fast, value) - fast, size);
		assert_memory_equal(fast, plain, size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_blank_page_is_counted_and_skipped),
		cmocka_unit_test(a_commit_past_the_end_is_a_gap_and_the_next_page_decodes),
		cmocka_unit_test(a_record_past_the_commit_keeps_those_before_it),
		cmocka_unit_test(sizes_come_from_header_page),
		cmocka_unit_test(an_unusable_header_page_is_refused),
		cmocka_unit_test(extends_discards_and_long_records_keep_time),
		cmocka_unit_test(absolute_stamps_take_their_top_bits_from_the_page),
		cmocka_unit_test(missed_events_open_a_chunk_with_a_gap),
		cmocka_unit_test(the_owner_may_supply_the_count),
		cmocka_unit_test(unknown_and_short_records_make_one_counted_gap),
		cmocka_unit_test(chunks_are_sealed_as_they_fill),
		cmocka_unit_test(the_fast_varint_equals_the_plain_one),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
