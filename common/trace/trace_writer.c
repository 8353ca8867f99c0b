#include "common/trace/trace_writer.h"

#include "common/base/file.h"
#include "common/trace/trace_layout.h"

#define GATHER_BYTES (64 * KIB)
#define META_CHUNK_BYTES (256 * KIB)
#define INDEX_ENTRY 1

struct trace_writer {
	int fd;
	Tracedd__Compression compression;
	uint32_t machine;
	struct chunk_codec *codec;
	struct buffer pending, index, scratch;
	bool has_index;
	struct trace_totals totals; /* size_bytes counts what is pending too */
};

void trace_totals_add(struct trace_totals *totals, const struct chunk_info *info, size_t size)
{
	if (info->kind == CHUNK_FTRACE)
		totals->n_events += info->n_events;
	else if (info->kind == CHUNK_SAMPLES || info->kind == CHUNK_OFF_CPU)
		totals->n_samples += info->n_events;
	else if (info->kind == CHUNK_SPANS)
		totals->n_spans += info->n_events;
	if (info->gap.reason != GAP_NONE) {
		totals->n_gaps++;
		totals->n_lost += info->gap.n_lost;
	}
	totals->size_bytes += size;
}

static int write_out(struct trace_writer *writer, const void *bytes, size_t size, struct error *err)
{
	int r = fd_write_all(writer->fd, bytes, size);
	return r < 0 ? error_set(err, r, "writing the trace") : 0;
}

int trace_writer_flush(struct trace_writer *writer, struct error *err)
{
	if (writer->pending.failed)
		return error_no_memory(err);
	int r = write_out(writer, writer->pending.data, writer->pending.size, err);
	buffer_clear(&writer->pending);
	return r;
}

static int put(struct trace_writer *writer, const void *bytes, size_t size, struct error *err)
{
	if (writer->pending.size + size > GATHER_BYTES) {
		int r = trace_writer_flush(writer, err);
		if (r < 0)
			return r;
	}
	if (size >= GATHER_BYTES)
		return write_out(writer, bytes, size, err);
	buffer_put(&writer->pending, bytes, size);
	return writer->pending.failed ? error_no_memory(err) : 0;
}

int trace_writer_new(int fd, const Tracedd__Header *header, struct trace_writer **ret,
		     struct error *err)
{
	_cleanup_(trace_writer_freep) struct trace_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory(err);
	writer->fd = fd;
	writer->has_index = true;
	if (header->spec)
		writer->compression = header->spec->compression;
	writer->codec = chunk_codec_new();
	if (!writer->codec)
		return error_no_memory(err);

	trace_put_opening(header, &writer->pending);
	writer->totals.size_bytes = writer->pending.size;
	if (writer->pending.size > TRACE_HEADER_MAX_BYTES)
		return error_say(err, -EFBIG, "the trace's header is past the limit of 4 MiB");
	int r = trace_writer_flush(writer, err);
	if (r < 0)
		return r;
	*ret = take_ptr(writer);
	return 0;
}

void trace_writer_free(struct trace_writer *writer)
{
	if (!writer)
		return;
	chunk_codec_free(writer->codec);
	buffer_deinit(&writer->pending);
	buffer_deinit(&writer->index);
	buffer_deinit(&writer->scratch);
	free(writer);
}

static void index_add(struct trace_writer *writer, const struct chunk_info *info, size_t size)
{
	if (!writer->has_index)
		return;
	struct trace_chunk entry = { *info, writer->totals.size_bytes, size };
	size_t begun = wire_begin(&writer->index, INDEX_ENTRY);
	trace_chunk_put(&entry, &writer->index);
	wire_end(&writer->index, begun);

	if (writer->index.failed || writer->index.size > TRACE_INDEX_MAX_BYTES - KIB) {
		buffer_deinit(&writer->index);
		writer->has_index = false;
	}
}

int trace_writer_add(struct trace_writer *writer, const struct chunk_info *info, const void *bytes,
		     size_t size, struct error *err)
{
	int r = put(writer, bytes, size, err);
	if (r < 0)
		return r;
	index_add(writer, info, size);
	trace_totals_add(&writer->totals, info, size);
	return 0;
}

int trace_writer_add_plain(struct trace_writer *writer, const struct chunk_info *info,
			   struct reader packets, struct error *err)
{
	struct chunk_info marked = *info;
	marked.machine = writer->machine;
	if (writer->machine || info->machine) {
		buffer_clear(&writer->scratch);
		if (!packets_put_for_machine(&writer->scratch, packets, writer->machine))
			return error_say(err, -EBADMSG, "a chunk's packets are damaged");
		if (writer->scratch.failed)
			return error_no_memory(err);
		packets = reader_over(writer->scratch.data, writer->scratch.size);
	}

	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	int r = chunk_seal(writer->codec, writer->compression, &marked, packets.at,
			   reader_left(&packets), &chunk, err);
	return r < 0 ? r : trace_writer_add(writer, &chunk->info, chunk->bytes, chunk->size, err);
}

int trace_writer_add_copy(struct trace_writer *writer, const struct chunk_info *info,
			  const void *bytes, size_t size, struct error *err)
{
	Tracedd__Compression compression;
	int r = chunk_verify(bytes, size, &compression, err);
	if (r < 0)
		return r;
	bool fits = compression == writer->compression ||
		    (compression == TRACEDD__COMPRESSION__COMPRESSION_NONE && size < KIB);
	if (fits && info->machine == writer->machine)
		return trace_writer_add(writer, info, bytes, size, err);

	_cleanup_buffer_ struct buffer plain = { 0 };
	r = chunk_open(writer->codec, bytes, size, &plain, err);
	if (r < 0)
		return r;
	return trace_writer_add_plain(writer, info, reader_over(plain.data, plain.size), err);
}

int trace_writer_add_meta(struct trace_writer *writer, const void *packets, size_t size,
			  struct error *err)
{
	const struct chunk_info info = { .kind = CHUNK_META, .cpu = CHUNK_NO_CPU };
	struct reader rest = reader_over(packets, size);
	while (reader_left(&rest) > 0) {
		const uint8_t *first = rest.at;
		struct reader packet;
		while ((size_t)(rest.at - first) < META_CHUNK_BYTES && packet_next(&rest, &packet))
			continue;
		if (reader_failed(&rest))
			return error_say(err, -EBADMSG, "the packets are damaged at byte %zu",
					 reader_offset(&rest));
		int r = trace_writer_add_plain(writer, &info,
					       reader_over(first, (size_t)(rest.at - first)), err);
		if (r < 0)
			return r;
	}
	return 0;
}

int trace_writer_add_machine(struct trace_writer *writer, const Tracedd__Header *header,
			     const Tracedd__Clocks *first_clocks, struct error *err)
{
	_cleanup_buffer_ struct buffer packets = { 0 };
	trace_put_machine(header, first_clocks, &packets);
	if (packets.failed)
		return error_no_memory(err);
	writer->machine++;
	return trace_writer_add_meta(writer, packets.data, packets.size, err);
}

int trace_writer_finish(struct trace_writer *writer, const Tracedd__Closing *closing,
			struct error *err)
{
	struct buffer *out = &writer->pending;
	size_t trailer = out->size;
	trace_put_closing(closing, out);
	if (writer->has_index) {
		size_t packet = wire_begin(out, TRACE_PACKET);
		wire_put_bytes(out, PACKET_INDEX, writer->index.data, writer->index.size);
		wire_end(out, packet);
	}

	struct trace_footer footer = {
		.trailer_offset = writer->totals.size_bytes,
		.flags = writer->has_index ? TRACE_FOOTER_HAS_INDEX : 0,
		.magic = TRACE_FOOTER_MAGIC,
	};
	size_t packet = wire_begin(out, TRACE_PACKET);
	wire_put_bytes(out, PACKET_FOOTER, &footer, sizeof(footer));
	wire_end(out, packet);
	if (out->failed)
		return error_no_memory(err);

	size_t check_at = out->size - sizeof(footer) + offsetof(struct trace_footer, check);
	footer.check = packet_checksum(0, out->data + trailer, check_at - trailer);
	memcpy(out->data + check_at, &footer.check, sizeof(footer.check));
	writer->totals.size_bytes += out->size - trailer;
	return trace_writer_flush(writer, err);
}

const struct trace_totals *trace_writer_totals(const struct trace_writer *writer)
{
	return &writer->totals;
}

struct chunk_codec *trace_writer_codec(struct trace_writer *writer)
{
	return writer->codec;
}
