/* Perf rings, and putting their records in order. The test plays the kernel's part. */
#include "daemon/perf/record_queue.h"
#include "tests/unit/unit.h"

#define RING_BYTES (128 * KIB)
#define RECORD_MAX_BYTES (64 * KIB - 8)
#define SAMPLE_FIXED_WORDS 6

struct fake_ring {
	struct perf_event_mmap_page page;
	uint8_t data[RING_BYTES];
};

static struct fake_ring *fake_ring_new(uint64_t position)
{
	struct fake_ring *fake = calloc(1, sizeof(*fake));
	assert_non_null(fake);
	fake->page.data_offset = offsetof(struct fake_ring, data);
	fake->page.data_size = RING_BYTES;
	fake->page.data_head = fake->page.data_tail = position;
	return fake;
}

static void write_word(struct fake_ring *fake, uint64_t word)
{
	assert_true(fake->page.data_head - fake->page.data_tail < RING_BYTES);
	memcpy(fake->data + fake->page.data_head % RING_BYTES, &word, sizeof(word));
	fake->page.data_head += sizeof(word);
}

/* Its user stack counts up from its time. */
static void write_sample(struct fake_ring *fake, uint64_t time_ns, size_t size)
{
	size_t depth = size / 8 - SAMPLE_FIXED_WORDS;
	write_word(fake, PERF_RECORD_SAMPLE | (uint64_t)PERF_RECORD_MISC_USER << 32 |
				 (uint64_t)size << 48);
	write_word(fake, 100 | UINT64_C(101) << 32);
	write_word(fake, time_ns);
	write_word(fake, 1);
	write_word(fake, depth + 1);
	write_word(fake, PERF_CONTEXT_USER);
	for (size_t i = 0; i < depth; i++)
		write_word(fake, time_ns + i);
}

static void check_sample(struct reader bytes, uint64_t time_ns, size_t size)
{
	struct perf_record record;
	assert_true(perf_record_parse(bytes, false, &record));
	assert_int_equal(record.time_ns, time_ns);
	assert_int_equal(record.tid, 101);
	assert_int_equal(record.sample.user.n, size / 8 - SAMPLE_FIXED_WORDS);
	for (size_t i = 0; i < record.sample.user.n; i++)
		assert_true(record.sample.user.items[i] == time_ns + i);
}

static void collect(struct perf_ring *ring)
{
	perf_ring_source(ring)->ops->collect(perf_ring_source(ring));
}

static void a_record_that_wraps_comes_out_whole(void **state)
{
	static const size_t sizes[] = { 56, 4096, RECORD_MAX_BYTES };
	array_foreach(size, sizes) {
		const size_t bytes_before_end[] = { 8, 16, *size / 16 * 8, *size - 8, *size };
		array_foreach(before_end, bytes_before_end) {
			_cleanup_free_ struct fake_ring *fake =
				fake_ring_new(3 * RING_BYTES - *before_end);
			_cleanup_(perf_ring_freep) struct perf_ring *ring =
				perf_ring_new_over(&fake->page, KIB);
			write_sample(fake, 7, *size);
			collect(ring);
			assert_int_equal(fake->page.data_tail, fake->page.data_head);
			memset(fake->data, 0xee, RING_BYTES); /* as the kernel now may */

			_cleanup_buffer_ struct buffer out = { 0 };
			assert_true(perf_ring_take(ring, &out));
			assert_int_equal(out.size, *size);
			check_sample(reader_over(out.data, out.size), 7, *size);
		}
	}
}

static void the_tail_stays_when_the_copies_are_full(void **state)
{
	_cleanup_free_ struct fake_ring *fake = fake_ring_new(0);
	_cleanup_(perf_ring_freep) struct perf_ring *ring =
		perf_ring_new_over(&fake->page, 4 * KIB);
	const size_t n_records = 2 * RING_BYTES / (4 * KIB);
	for (size_t i = 1; i <= n_records; i++) {
		write_sample(fake, i, 4 * KIB);
		collect(ring);
	}
	assert_int_equal(fake->page.data_head - fake->page.data_tail, RING_BYTES);

	_cleanup_buffer_ struct buffer out = { 0 };
	assert_true(perf_ring_take(ring, &out));
	assert_false(perf_ring_take(ring, &out));
	struct reader records = reader_over(out.data, out.size), bytes;
	for (size_t i = 1; i <= n_records; i++) {
		assert_true(perf_record_next(&records, &bytes));
		check_sample(bytes, i, 4 * KIB);
	}
	assert_true(perf_record_next(&records, &bytes));
	assert_int_equal(reader_u32(&bytes), RECORD_RING_FULL);
}

static void rounds_merge_the_queues_in_time_order(void **state)
{
	enum {
		N_QUEUES = 3,
		N_RECORDS = 600
	};
	struct fake_ring *fakes[N_QUEUES];
	struct record_queue queues[N_QUEUES] = { 0 };
	for (size_t i = 0; i < N_QUEUES; i++) {
		fakes[i] = fake_ring_new(0);
		queues[i].ring = perf_ring_new_over(&fakes[i]->page, KIB);
		queues[i].next = i + 1 < N_QUEUES ? &queues[i + 1] : NULL;
	}
	uint64_t seed = 1;
	for (uint64_t time_ns = 1; time_ns <= N_RECORDS; time_ns++)
		write_sample(fakes[random_next(&seed) % N_QUEUES], time_ns, 64);

	struct merge_round round = { 0 };
	for (uint64_t next_ns = 1, until_ns = 0; next_ns <= N_RECORDS;) {
		array_foreach(queue, queues) {
			record_queue_compact(queue);
			assert_true(perf_ring_take(queue->ring, &queue->records));
		}
		until_ns += random_next(&seed) % 50;
		merge_round_plan(&round, queues, until_ns);
		for (size_t i = 0; i < round.n_entries; i++)
			check_sample(merge_round_take(&round, i), next_ns++, 64);
		assert_int_equal(next_ns - 1, MIN(until_ns, N_RECORDS));
	}

	free(round.entries);
	for (size_t i = 0; i < N_QUEUES; i++) {
		perf_ring_free(queues[i].ring);
		buffer_deinit(&queues[i].records);
		free(fakes[i]);
	}
}

static void a_header_that_makes_no_sense_ends_only_that_delivery(void **state)
{
	_cleanup_free_ struct fake_ring *fake = fake_ring_new(0);
	_cleanup_(perf_ring_freep) struct perf_ring *ring = perf_ring_new_over(&fake->page, KIB);
	struct record_queue queue = { .ring = ring };
	struct merge_round round = { 0 };
	for (uint64_t time_ns = 1; time_ns <= 2; time_ns++) {
		write_sample(fake, time_ns, 64);
		write_word(fake, 0);
		record_queue_compact(&queue);
		assert_true(perf_ring_take(ring, &queue.records));
		merge_round_plan(&round, &queue, UINT64_MAX);
		assert_true(queue.is_damaged);
		assert_int_equal(round.n_entries, 1);
		check_sample(merge_round_take(&round, 0), time_ns, 64);
	}
	free(round.entries);
	buffer_deinit(&queue.records);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_that_wraps_comes_out_whole),
		cmocka_unit_test(the_tail_stays_when_the_copies_are_full),
		cmocka_unit_test(rounds_merge_the_queues_in_time_order),
		cmocka_unit_test(a_header_that_makes_no_sense_ends_only_that_delivery),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
