#include "common/trace/perfetto_packets.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "common/base/file.h"
#include "common/base/quantity.h"
#include "common/chunk/packet.h"

/* The recorder's packets stay under a megabyte, and expand to some tens of them at most. */
#define PACKET_MAX_BYTES (64 * MIB)
#define STEP_BYTES (256 * KIB)
#define ZLIB_OR_GZIP (MAX_WBITS + 32)

DEFINE_CLEANUP(ZSTD_DCtx *, ZSTD_freeDCtx);

void perfetto_packets_deinit(struct perfetto_packets *packets)
{
	buffer_deinit(&packets->packet);
	buffer_deinit(&packets->expanded);
}

static bool expand_deflate(struct reader bytes, struct buffer *out)
{
	z_stream stream = { .next_in = bytes.at, .avail_in = (uInt)reader_left(&bytes) };
	int state = inflateInit2(&stream, ZLIB_OR_GZIP);
	while (state == Z_OK && out->size < PACKET_MAX_BYTES && buffer_reserve(out, STEP_BYTES)) {
		stream.next_out = out->data + out->size;
		stream.avail_out = STEP_BYTES;
		state = inflate(&stream, Z_NO_FLUSH);
		out->size = stream.total_out;
	}
	inflateEnd(&stream);
	return state == Z_STREAM_END;
}

static bool expand_zstd(struct reader bytes, struct buffer *out)
{
	_cleanup_(ZSTD_freeDCtxp) ZSTD_DCtx *context = ZSTD_createDCtx();
	ZSTD_inBuffer in = { bytes.at, reader_left(&bytes), 0 };
	while (context && out->size < PACKET_MAX_BYTES && buffer_reserve(out, STEP_BYTES)) {
		ZSTD_outBuffer step = { out->data + out->size, STEP_BYTES, 0 };
		size_t left = ZSTD_decompressStream(context, &step, &in);
		out->size += step.pos;
		if (left == 0 || ZSTD_isError(left) || (in.pos == in.size && step.pos < step.size))
			return left == 0;
	}
	return false;
}

static int damaged(const struct perfetto_packets *packets, struct error *err)
{
	return error_say(err, -EBADMSG, "the trace is damaged near byte %llu",
			 (unsigned long long)packets->offset);
}

static int explain_unexpanded(const struct perfetto_packets *packets, struct error *err)
{
	if (packets->expanded.failed)
		return error_no_memory(err);
	if (packets->expanded.size < PACKET_MAX_BYTES)
		return damaged(packets, err);
	return error_say(err, -EFBIG,
			 "the packet before byte %llu unpacks to more than the limit of %s",
			 (unsigned long long)packets->offset, format_size(PACKET_MAX_BYTES).text);
}

static int read_packet(struct perfetto_packets *packets, struct error *err)
{
	uint8_t frame[1 + WIRE_VARINT_MAX_BYTES];
	uint64_t left = packets->file_bytes - packets->offset;
	if (left == 0)
		return 0;
	int r = fd_read_at(packets->fd, frame, MIN(left, sizeof(frame)), packets->offset);
	if (r < 0)
		return error_set(err, r, "reading the trace");

	struct reader head = reader_over(frame, MIN(left, sizeof(frame)));
	bool framed = reader_u8(&head) == WIRE_KEY(TRACE_PACKET, WIRE_BYTES);
	uint64_t size = reader_varint(&head);
	if (!framed || size > PACKET_MAX_BYTES)
		return damaged(packets, err);
	packets->truncated = reader_failed(&head) || size > left - reader_offset(&head);
	if (packets->truncated)
		return 0;

	buffer_clear(&packets->packet);
	if (!buffer_reserve(&packets->packet, size))
		return error_no_memory(err);
	packets->offset += reader_offset(&head);
	r = fd_read_at(packets->fd, packets->packet.data, size, packets->offset);
	if (r < 0)
		return error_set(err, r, "reading the trace");
	packets->packet.size = size;
	packets->offset += size;
	return 1;
}

int perfetto_packets_next(struct perfetto_packets *packets, struct reader *ret, struct error *err)
{
	while (reader_left(&packets->inner) == 0) {
		int r = read_packet(packets, err);
		if (r <= 0)
			return r;

		*ret = reader_over(packets->packet.data, packets->packet.size);
		struct wire_field field;
		bool zstd = packet_find(*ret, PACKET_ZSTD, &field);
		if (!zstd && !packet_find(*ret, PACKET_DEFLATED, &field))
			return 1;
		buffer_clear(&packets->expanded);
		if (!(zstd ? expand_zstd : expand_deflate)(field.bytes, &packets->expanded))
			return explain_unexpanded(packets, err);
		packets->inner = reader_over(packets->expanded.data, packets->expanded.size);
	}
	return packet_next(&packets->inner, ret) ? 1 : damaged(packets, err);
}
