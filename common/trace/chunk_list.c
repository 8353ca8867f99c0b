#include "common/trace/chunk_list.h"

#include "common/base/file.h"
#include "common/trace/trace_layout.h"

#define TRAILER_MAX_BYTES (TRACE_INDEX_MAX_BYTES + 64 * KIB)
#define SEARCH_BYTES (64 * KIB)

void chunk_list_deinit(struct chunk_list *list)
{
	free(list->chunks);
	message_free(list->closing);
	*list = (struct chunk_list){ 0 };
}

static int list_add(struct chunk_list *list, const struct trace_chunk *entry, struct error *err)
{
	if (list->n_chunks == CHUNK_LIST_MAX)
		return error_say(err, -EFBIG, "it has more than %d chunks", CHUNK_LIST_MAX);
	if (!array_reserve(list->chunks, list->capacity, list->n_chunks + 1))
		return error_no_memory(err);
	list->chunks[list->n_chunks++] = *entry;
	return 0;
}

/* Reads up to `size` bytes, stopping at `end`. */
static int read_part(int fd, uint64_t offset, uint64_t end, size_t size, struct buffer *out,
		     struct error *err)
{
	size = MIN(size, end - offset);
	buffer_clear(out);
	if (!buffer_reserve(out, size))
		return error_no_memory(err);
	int r = fd_read_at(fd, out->data, size, offset);
	if (r < 0)
		return error_set(err, r, "reading at byte %llu", (unsigned long long)offset);
	out->size = size;
	return 0;
}

/* 1 with everything from the Closing packet on, or 0 if the file does not end soundly. */
static int read_trailer(int fd, uint64_t offset, uint64_t file_bytes, struct buffer *out,
			uint64_t *ret_offset, struct error *err)
{
	struct trace_footer footer;
	if (file_bytes - offset < sizeof(footer))
		return 0;
	int r = read_part(fd, file_bytes - sizeof(footer), file_bytes, sizeof(footer), out, err);
	if (r < 0)
		return r;
	memcpy(&footer, out->data, sizeof(footer));
	if (memcmp(footer.magic, TRACE_FOOTER_MAGIC, sizeof(footer.magic)) != 0 ||
	    footer.trailer_offset < offset || footer.trailer_offset > file_bytes - sizeof(footer) ||
	    file_bytes - footer.trailer_offset > TRAILER_MAX_BYTES)
		return 0;

	r = read_part(fd, footer.trailer_offset, file_bytes, TRAILER_MAX_BYTES, out, err);
	if (r < 0)
		return r;
	size_t checked = out->size - sizeof(footer) + offsetof(struct trace_footer, check);
	*ret_offset = footer.trailer_offset;
	return packet_checksum(0, out->data, checked) == footer.check;
}

/* 1, or 0 if the entries do not lie one after the other between the two offsets. */
static int load_index(struct chunk_list *list, struct reader index, uint64_t offset, uint64_t end,
		      struct error *err)
{
	for (struct wire_field field; wire_next(&index, &field);) {
		struct trace_chunk entry;
		if (!trace_chunk_get(field.bytes, &entry) || entry.offset < offset ||
		    entry.offset > end || entry.size > end - entry.offset || entry.size == 0)
			return 0;
		offset = entry.offset + entry.size;
		int r = list_add(list, &entry, err);
		if (r < 0)
			return r;
	}
	return !reader_failed(&index);
}

static int load_trailer(struct chunk_list *list, struct reader trailer, uint64_t offset,
			uint64_t end, struct error *err)
{
	for (struct reader packet; packet_next(&trailer, &packet);) {
		struct wire_field field;
		if (packet_find(packet, PACKET_CLOSING, &field) && !list->closing)
			list->closing = tracedd__closing__unpack(NULL, reader_left(&field.bytes),
								 field.bytes.at);
		if (packet_find(packet, PACKET_INDEX, &field))
			return load_index(list, field.bytes, offset, end, err);
	}
	return 0;
}

/* Moves *offset to the next sound chunk header, or to `end`. */
static int find_next_chunk(int fd, uint64_t *offset, uint64_t end, struct buffer *window,
			   struct error *err)
{
	for (; *offset < end; *offset = MIN(*offset + SEARCH_BYTES, end)) {
		int r = read_part(fd, *offset, end, SEARCH_BYTES + CHUNK_HEADER_MAX_BYTES, window,
				  err);
		if (r < 0)
			return r;
		for (size_t at = 0; at < MIN(window->size, SEARCH_BYTES); at++) {
			struct chunk_info info;
			size_t size = MIN(window->size - at, CHUNK_HEADER_MAX_BYTES);
			if (window->data[at] == WIRE_KEY(TRACE_PACKET, WIRE_BYTES) &&
			    chunk_peek(window->data + at, size, &info, &size, NULL) >= 0) {
				*offset += at;
				return 0;
			}
		}
	}
	return 0;
}

enum passage {
	PASSAGE_DAMAGED,
	PASSAGE_SKIPPED,
	PASSAGE_TRAILER,
	PASSAGE_HEADER,
};

/*
 * Tells the start of a packet that is no chunk header. Those that belong between chunks begin with
 * a timestamp or a private field; damage is too likely to pass for any other.
 */
static enum passage classify(struct reader r, uint64_t *ret_bytes)
{
	bool framed = reader_u8(&r) == WIRE_KEY(TRACE_PACKET, WIRE_BYTES);
	uint64_t length = reader_varint(&r);
	*ret_bytes = reader_offset(&r) + length;
	uint64_t key = reader_varint(&r);
	if (!framed || reader_failed(&r) || length > CHUNK_MAX_BYTES)
		return PASSAGE_DAMAGED;
	if (key == WIRE_KEY(PACKET_HEADER, WIRE_BYTES))
		return PASSAGE_HEADER;
	if (key == WIRE_KEY(PACKET_CLOSING, WIRE_BYTES))
		return PASSAGE_TRAILER;
	return key == WIRE_KEY(PACKET_TIMESTAMP, WIRE_VARINT) ? PASSAGE_SKIPPED : PASSAGE_DAMAGED;
}

static int scan(struct chunk_list *list, int fd, uint64_t offset, uint64_t end, struct error *err)
{
	_cleanup_buffer_ struct buffer head = { 0 };
	while (offset < end) {
		int r = read_part(fd, offset, end, CHUNK_HEADER_MAX_BYTES, &head, err);
		if (r < 0)
			return r;

		struct trace_chunk entry = { .offset = offset };
		size_t chunk_bytes = 0;
		int peeked = chunk_peek(head.data, head.size, &entry.info, &chunk_bytes, NULL);
		if (peeked >= 0 && chunk_bytes > end - offset)
			break;
		if (peeked >= 0) {
			entry.size = chunk_bytes;
			offset += chunk_bytes;
			r = list_add(list, &entry, err);
			if (r < 0)
				return r;
			continue;
		}

		uint64_t packet_bytes;
		enum passage passage = classify(reader_over(head.data, head.size), &packet_bytes);
		if (passage == PASSAGE_SKIPPED && list->n_chunks == 0) {
			offset += packet_bytes;
			continue;
		}

		offset++;
		r = find_next_chunk(fd, &offset, end, &head, err);
		if (r < 0)
			return r;
		list->lacks_end &= offset < end || passage != PASSAGE_TRAILER;
		/* What no chunk follows is the trailer, or the place where the file was cut. */
		if (offset == end && list->truncated &&
		    (passage != PASSAGE_DAMAGED || peeked == -ENODATA))
			break;
		if (passage == PASSAGE_HEADER || passage == PASSAGE_TRAILER)
			return error_say(err, -EBADMSG,
					 "another trace follows at byte %llu; join traces with "
					 "`tracectl merge`, not with cat",
					 (unsigned long long)entry.offset);
		if (list->n_damaged++ == 0)
			list->first_damaged_offset = entry.offset;
		list->last_damaged_offset = entry.offset;
	}
	return 0;
}

int chunk_list_load(struct chunk_list *list, int fd, uint64_t offset, uint64_t file_bytes,
		    struct error *err)
{
	_cleanup_buffer_ struct buffer trailer = { 0 };
	uint64_t end = file_bytes;
	int r = read_trailer(fd, offset, file_bytes, &trailer, &end, err);
	if (r < 0)
		return r;
	list->truncated = list->lacks_end = r == 0;
	if (list->truncated)
		return scan(list, fd, offset, file_bytes, err);

	r = load_trailer(list, reader_over(trailer.data, trailer.size), offset, end, err);
	if (r != 0)
		return MIN(r, 0);
	list->n_chunks = 0;
	return scan(list, fd, offset, end, err);
}
