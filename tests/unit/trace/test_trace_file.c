#include <sys/mman.h>

#include "common/base/file.h"
#include "common/trace/chunk_trim.h"
#include "common/trace/trace_file.h"
#include "common/trace/trace_layout.h"
#include "tests/unit/unit.h"

#define N_CHUNKS 6
#define SAMPLES_PER_CHUNK 10
#define START_NS 1000
#define REALTIME_NS (1000 * NS_PER_S)

struct output {
	int fd;
	struct trace_writer *writer;
};

static struct output output_begin(void)
{
	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
	clocks.boot_ns = START_NS;
	clocks.realtime_ns = REALTIME_NS;
	Tracedd__Header header = TRACEDD__HEADER__INIT;
	header.start_ns = START_NS;
	header.clocks = &clocks;
	struct output output = { .fd = memfd_create("trace", MFD_CLOEXEC) };
	assert_ok(trace_writer_new(output.fd, &header, &output.writer, &err));
	return output;
}

static struct trace_file *output_end(struct output output)
{
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	struct trace_file *file = NULL;
	assert_ok(trace_writer_finish(output.writer, &closing, &err));
	assert_int_equal(trace_writer_totals(output.writer)->size_bytes,
			 lseek(output.fd, 0, SEEK_END));
	assert_ok(trace_file_open_fd(output.fd, &file, &err));
	trace_writer_free(output.writer);
	close(output.fd);
	return file;
}

/*
 * Chunk i covers 100 ns: a gap of 7 lost samples, then its samples, the first with interned data.
 */
static struct trace_file *example_file(void)
{
	struct output output = output_begin();
	for (uint64_t i = 0; i < N_CHUNKS; i++) {
		uint64_t start_ns = START_NS + 100 * i;
		_cleanup_buffer_ struct buffer plain = { 0 };
		for (uint64_t j = 0; j < SAMPLES_PER_CHUNK; j++) {
			size_t packet = wire_begin(&plain, TRACE_PACKET);
			wire_put_uint(&plain, PACKET_TIMESTAMP, start_ns + 54 + 5 * j);
			if (j == 0)
				wire_put_bytes(&plain, PACKET_INTERNED_DATA, "", 0);
			wire_put_bytes(&plain, PACKET_PERF_SAMPLE, "\x18\x01", 2);
			wire_end(&plain, packet);
		}
		struct chunk_info info = {
			.kind = CHUNK_SAMPLES,
			.start_ns = start_ns,
			.end_ns = start_ns + 99,
			.n_events = SAMPLES_PER_CHUNK,
			.gap = { GAP_OVERRUN, 0, start_ns, start_ns + 50, 7 },
		};
		assert_ok(trace_writer_add_plain(output.writer, &info,
						 reader_over(plain.data, plain.size), &err));
	}
	return output_end(output);
}

static void a_file_cut_anywhere_reads_up_to_its_last_whole_chunk(void **state)
{
	_cleanup_(trace_file_freep) struct trace_file *whole = example_file();
	assert_false(whole->truncated);
	assert_int_equal(whole->totals.n_samples, N_CHUNKS * SAMPLES_PER_CHUNK);

	for (uint64_t size = whole->totals.size_bytes; size-- > 0;) {
		assert_int_equal(ftruncate(whole->fd, (off_t)size), 0);
		_cleanup_(trace_file_freep) struct trace_file *file = NULL;
		if (trace_file_open_fd(whole->fd, &file, NULL) < 0) {
			assert_true(size < whole->chunks[0].offset);
			continue;
		}
		size_t n_whole = 0;
		for (size_t i = 0; i < N_CHUNKS; i++)
			n_whole += whole->chunks[i].offset + whole->chunks[i].size <= size;
		assert_true(file->truncated);
		assert_int_equal(file->n_damaged, 0);
		assert_int_equal(file->n_chunks, n_whole);
	}
}

static size_t count_sound_chunks(const struct trace_file *file)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_buffer_ struct buffer plain = { 0 };
	size_t n = 0;
	for (size_t i = 0; i < file->n_chunks; i++)
		n += trace_file_read_plain(file, i, codec, &plain, NULL) >= 0;
	return n;
}

static void damage_one_byte_at_a_time(const struct trace_file *whole)
{
	const struct trace_chunk *victim = &whole->chunks[2];
	for (uint64_t at = victim->offset; at < victim->offset + victim->size; at++) {
		uint8_t byte;
		assert_int_equal(fd_read_at(whole->fd, &byte, 1, at), 0);
		assert_int_equal(pwrite(whole->fd, &(uint8_t){ ~byte }, 1, (off_t)at), 1);

		_cleanup_(trace_file_freep) struct trace_file *file = NULL;
		assert_ok(trace_file_open_fd(whole->fd, &file, &err));
		assert_int_equal(count_sound_chunks(file), N_CHUNKS - 1);
		assert_int_equal(file->n_chunks + file->n_damaged, N_CHUNKS);
		assert_int_equal(pwrite(whole->fd, &byte, 1, (off_t)at), 1);
	}
}

static void damage_costs_only_its_chunk_with_or_without_the_index(void **state)
{
	_cleanup_(trace_file_freep) struct trace_file *whole = example_file();
	damage_one_byte_at_a_time(whole);
	assert_int_equal(ftruncate(whole->fd, (off_t)whole->totals.size_bytes - 1), 0);
	damage_one_byte_at_a_time(whole);
}

static void past_its_limit_the_index_is_left_out(void **state)
{
	struct output output = output_begin();
	struct gap gap = { GAP_PAUSED, 1, INT64_MAX - 1, INT64_MAX, UINT32_MAX };
	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	assert_ok(chunk_new_gap(CHUNK_SPANS, 0, &gap, &chunk, &err));
	size_t n = TRACE_INDEX_MAX_BYTES / 50;
	for (size_t i = 0; i < n; i++)
		assert_ok(trace_writer_add(output.writer, &chunk->info, chunk->bytes, chunk->size,
					   &err));

	_cleanup_(trace_file_freep) struct trace_file *file = output_end(output);
	assert_false(file->truncated);
	assert_int_equal(file->n_chunks, n);
	assert_true(file->totals.size_bytes < n * chunk->size + KIB);
}

static struct trace_file *trim(const struct trace_file *file, struct time_range range)
{
	struct output output = output_begin();
	_cleanup_buffer_ struct buffer bytes = { 0 };
	for (size_t i = 0; i < file->n_chunks; i++) {
		assert_ok(trace_file_read_sealed(file, i, &bytes, &err));
		assert_ok(trace_writer_add_range(output.writer, file->catalog,
						 &file->chunks[i].info, bytes.data, bytes.size,
						 range, &err));
	}
	return output_end(output);
}

static void adjacent_ranges_share_out_every_sample_and_every_loss(void **state)
{
	_cleanup_(trace_file_freep) struct trace_file *whole = example_file();
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_buffer_ struct buffer plain = { 0 };
	for (uint64_t ns = START_NS + 99; ns < START_NS + 202; ns++) {
		_cleanup_(trace_file_freep) struct trace_file *before =
			trim(whole, (struct time_range){ 0, ns });
		_cleanup_(trace_file_freep) struct trace_file *after =
			trim(whole, (struct time_range){ ns, UINT64_MAX });
		assert_int_equal(before->totals.n_samples + after->totals.n_samples,
				 whole->totals.n_samples);
		assert_int_equal(before->totals.n_lost + after->totals.n_lost, N_CHUNKS * 7);
		assert_true(before->end_ns < ns && after->chunks[0].info.start_ns >= ns);

		assert_ok(trace_file_read_plain(after, 0, codec, &plain, &err));
		struct reader packets = reader_over(plain.data, plain.size), first = packets;
		struct wire_field field;
		assert_true(packet_next(&packets, &first));
		assert_true(packet_find(first, PACKET_INTERNED_DATA, &field));
	}
}

static void wall_times_follow_a_clock_that_was_set(void **state)
{
	struct output output = output_begin();
	Tracedd__Clocks later = TRACEDD__CLOCKS__INIT;
	later.boot_ns = START_NS + 10 * NS_PER_S;
	later.realtime_ns = REALTIME_NS + 70 * NS_PER_S;
	_cleanup_buffer_ struct buffer plain = { 0 };
	trace_put_clocks(&later, &plain);
	struct chunk_info info = { CHUNK_COUNTERS, CHUNK_NO_CPU, later.boot_ns, later.boot_ns };
	assert_ok(trace_writer_add_plain(output.writer, &info, reader_over(plain.data, plain.size),
					 &err));

	_cleanup_(trace_file_freep) struct trace_file *file = output_end(output);
	assert_int_equal(trace_file_realtime_ns(file, START_NS + 5), REALTIME_NS + 5);
	assert_int_equal(trace_file_realtime_ns(file, later.boot_ns + 5), later.realtime_ns + 5);
	assert_int_equal(trace_file_boot_ns(file, later.realtime_ns - 5), later.boot_ns - 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_cut_anywhere_reads_up_to_its_last_whole_chunk),
		cmocka_unit_test(damage_costs_only_its_chunk_with_or_without_the_index),
		cmocka_unit_test(past_its_limit_the_index_is_left_out),
		cmocka_unit_test(adjacent_ranges_share_out_every_sample_and_every_loss),
		cmocka_unit_test(wall_times_follow_a_clock_that_was_set),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
