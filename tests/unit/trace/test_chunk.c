#include "common/chunk/chunk.h"
#include "common/chunk/packet.h"
#include "protos/file.pb-c.h"
#include "tests/unit/unit.h"

static const Tracedd__Compression compressions[] = {
	TRACEDD__COMPRESSION__COMPRESSION_ZSTD,
	TRACEDD__COMPRESSION__COMPRESSION_DEFLATE,
	TRACEDD__COMPRESSION__COMPRESSION_NONE,
};

static const struct chunk_info example = {
	.kind = CHUNK_SAMPLES,
	.cpu = 3,
	.start_ns = 1000,
	.end_ns = 5000,
	.n_events = 40,
	.gap = { .reason = GAP_OVERRUN, .tid = 7, .from_ns = 1000, .to_ns = 1200, .n_lost = 9 },
	.settled_ns = 900,
	.machine = 2,
};

static void put_packets(struct buffer *out, size_t n)
{
	for (size_t i = 0; i < n; i++) {
		size_t packet = wire_begin(out, TRACE_PACKET);
		wire_put_uint(out, PACKET_TIMESTAMP, 1200 + i);
		wire_end(out, packet);
	}
}

static void every_compression_round_trips(void **state)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	array_foreach(compression, compressions) {
		for (size_t n = 0; n < 200000; n = n * 30 + 1) {
			_cleanup_buffer_ struct buffer plain = { 0 };
			_cleanup_buffer_ struct buffer back = { 0 };
			_cleanup_(chunk_freep) struct chunk *chunk = NULL;
			put_packets(&plain, n);
			assert_ok(chunk_seal(codec, *compression, &example, plain.data, plain.size,
					     &chunk, &err));

			struct chunk_info info;
			size_t size = 0;
			assert_ok(chunk_parse(chunk->bytes, chunk->size, &info, &size, &err));
			assert_int_equal(size, chunk->size);
			assert_int_equal(info.end_ns, example.end_ns);
			assert_int_equal(info.gap.n_lost, example.gap.n_lost);
			assert_ok(chunk_open(codec, chunk->bytes, chunk->size, &back, &err));
			assert_int_equal(back.size, plain.size);
			assert_memory_equal(back.data, buffer_text(&plain), plain.size);
		}
	}
}

static void the_header_is_what_the_schema_says(void **state)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_buffer_ struct buffer plain = { 0 };
	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	put_packets(&plain, 40);
	assert_ok(chunk_seal(codec, TRACEDD__COMPRESSION__COMPRESSION_DEFLATE, &example, plain.data,
			     plain.size, &chunk, &err));

	struct reader bytes = reader_over(chunk->bytes, chunk->size), first = bytes;
	assert_true(packet_next(&bytes, &first));
	_cleanup_message_ Tracedd__FilePacket *packet =
		tracedd__file_packet__unpack(NULL, reader_left(&first), first.at);
	const Tracedd__ChunkHeader *h = packet->chunk;
	uint64_t got[] = { h->kind,	   h->cpu_plus_one, h->start_ns,   h->duration_ns,
			   h->n_events,	   h->gap_reason,   h->gap_tid,	   h->gap_from_ns,
			   h->gap_to_ns,   h->gap_lost,	    h->settled_ns, h->machine,
			   h->compression, h->plain_bytes,  h->body_bytes };
	uint64_t wanted[] = { 2,   4, 1000, 4000,	40,
			      1,   7, 1000, 1200,	9,
			      900, 2, 1,    plain.size, reader_left(&bytes) };
	assert_memory_equal(got, wanted, sizeof(wanted));
	assert_int_equal(h->body_check, packet_checksum(0, bytes.at, reader_left(&bytes)));
	assert_int_equal(packet_checksum(0, "123456789", 9), 0xcbf43926);
}

static void no_flipped_bit_gives_other_data(void **state)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_buffer_ struct buffer plain = { 0 };
	_cleanup_buffer_ struct buffer back = { 0 };
	put_packets(&plain, 40);
	array_foreach(compression, compressions) {
		_cleanup_(chunk_freep) struct chunk *chunk = NULL;
		assert_ok(chunk_seal(codec, *compression, &example, plain.data, plain.size, &chunk,
				     &err));
		for (size_t bit = 0; bit < chunk->size * 8; bit++) {
			chunk->bytes[bit / 8] ^= 1 << bit % 8;
			assert_int_equal(chunk_open(codec, chunk->bytes, chunk->size, &back, NULL),
					 -EBADMSG);
			chunk->bytes[bit / 8] ^= 1 << bit % 8;
		}
	}
}

static void a_chunk_that_is_not_all_there_says_so(void **state)
{
	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	assert_ok(chunk_new_gap(CHUNK_SAMPLES, 1, &example.gap, &chunk, &err));
	struct chunk_info info;
	for (size_t size = 0, whole; size < chunk->size; size++)
		assert_int_equal(chunk_parse(chunk->bytes, size, &info, &whole, NULL), -ENODATA);
}

/* The checksums are right here, as they would be in a file that was made to do harm. */
static int open_with_claim(const struct chunk *chunk, uint64_t plain_bytes, uint64_t n_events)
{
	struct reader body = reader_over(chunk->bytes, chunk->size), packet;
	assert_true(packet_next(&body, &packet));
	Tracedd__ChunkHeader header = TRACEDD__CHUNK_HEADER__INIT;
	header.n_events = n_events;
	header.plain_bytes = plain_bytes;
	header.body_bytes = reader_left(&body);
	header.body_check = packet_checksum(0, body.at, reader_left(&body));

	_cleanup_buffer_ struct buffer fields = { 0 };
	_cleanup_buffer_ struct buffer bytes = { 0 };
	wire_put_fields(&fields, &header.base);
	packet_put_checked(&bytes, PACKET_CHUNK, fields.data, fields.size);
	buffer_put(&bytes, body.at, reader_left(&body));
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	return chunk_open(codec, bytes.data, bytes.size, &fields, NULL);
}

static void decompression_is_bounded_by_a_bounded_claim(void **state)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_free_ void *zeros = calloc(1, CHUNK_PLAIN_MAX_BYTES + 1);
	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	assert_refused(chunk_seal(codec, compressions[0], &example, zeros,
				  CHUNK_PLAIN_MAX_BYTES + 1, &chunk, &err),
		       "limit");
	assert_ok(chunk_seal(codec, compressions[0], &example, zeros, MIB, &chunk, &err));

	assert_int_equal(open_with_claim(chunk, MIB, 1), 0);
	assert_int_equal(open_with_claim(chunk, MIB - 1, 1), -EBADMSG);
	assert_int_equal(open_with_claim(chunk, MIB + 1, 1), -EBADMSG);
	assert_int_equal(open_with_claim(chunk, 1024 * GIB, 1), -EBADMSG);
	assert_int_equal(open_with_claim(chunk, MIB, UINT64_MAX), -EBADMSG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_compression_round_trips),
		cmocka_unit_test(the_header_is_what_the_schema_says),
		cmocka_unit_test(no_flipped_bit_gives_other_data),
		cmocka_unit_test(a_chunk_that_is_not_all_there_says_so),
		cmocka_unit_test(decompression_is_bounded_by_a_bounded_claim),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
