#include "client/import/dat_input.h"

#include <inttypes.h>
#include <stdarg.h>
#include <zlib.h>
#include <zstd.h>

#include "common/base/file.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

int dat_input_fail(struct dat_input *in, uint64_t at, const char *format, ...)
{
	if (in->code < 0)
		return in->code;

	char why[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(why, sizeof(why), format, arguments);
	va_end(arguments);

	if (in->unpacked)
		in->code = error_say(in->err, -EBADMSG,
				     "damaged at offset %" PRIu64 ", in %s (byte %" PRIu64
				     " once unpacked): %s",
				     in->packed_at, in->part, at, why);
	else
		in->code = error_say(in->err, -EBADMSG, "damaged at offset %" PRIu64 ", in %s: %s",
				     at, in->part, why);
	return in->code;
}

int dat_input_no_memory(struct dat_input *in)
{
	if (in->code == 0)
		in->code = error_no_memory(in->err);
	return in->code;
}

bool dat_input_has(struct dat_input *in, uint64_t size)
{
	if (size > in->end - in->at)
		dat_input_fail(in, in->at,
			       "%" PRIu64 " bytes should follow, but only %" PRIu64 " do", size,
			       in->end - in->at);
	return in->code == 0;
}

void dat_input_seek(struct dat_input *in, uint64_t offset, const char *part)
{
	in->part = part;
	if (offset > in->end)
		dat_input_fail(in, offset, "the file ends at %" PRIu64 "; was it cut short?",
			       in->end);
	else
		in->at = offset;
}

void dat_input_read(struct dat_input *in, void *to, size_t size)
{
	if (dat_input_has(in, size) && in->unpacked) {
		memcpy(to, in->unpacked + in->at, size);
	} else if (in->code == 0) {
		int r = fd_read_at(in->fd, to, size, in->at);
		if (r < 0)
			in->code = error_set(in->err, r, "reading at offset %" PRIu64, in->at);
	}

	if (in->code < 0)
		memset(to, 0, size);
	else
		in->at += size;
}

uint64_t dat_input_uint(struct dat_input *in, size_t size)
{
	uint64_t value = 0;
	dat_input_read(in, &value, MIN(size, sizeof(value)));
	return value;
}

void dat_input_string(struct dat_input *in, char *to, size_t to_bytes)
{
	uint64_t start = in->at;
	size_t size = MIN(to_bytes, in->end - start);
	dat_input_read(in, to, size);

	size_t length = strnlen(to, size);
	if (length == size)
		dat_input_fail(in, start, "a name does not end");
	if (in->code < 0)
		to[0] = 0;
	else
		in->at = start + length + 1;
}

void dat_input_expect(struct dat_input *in, const char *text)
{
	char found[32];
	uint64_t start = in->at;
	size_t size = strlen(text) + 1;
	assert(size <= sizeof(found));

	dat_input_read(in, found, size);
	if (memcmp(found, text, size) != 0)
		dat_input_fail(in, start, "the word '%s' is missing", text);
}

/* Makes `out` that long, or fails. */
static bool resize(struct dat_input *in, uint64_t size, struct buffer *out)
{
	buffer_clear(out);
	if (size > DAT_BLOCK_MAX_BYTES)
		dat_input_fail(in, in->at, "a block of %s is past the limit of %s",
			       format_size(size).text, format_size(DAT_BLOCK_MAX_BYTES).text);
	else if (in->code == 0 && !buffer_reserve(out, size))
		dat_input_no_memory(in);
	out->size = in->code == 0 ? size : 0;
	return in->code == 0;
}

void dat_input_block(struct dat_input *in, uint64_t size, struct buffer *out)
{
	dat_input_has(in, size);
	if (resize(in, size, out))
		dat_input_read(in, out->data, size);
}

static bool unpack(enum dat_compression compression, const struct buffer *packed,
		   struct buffer *out)
{
	if (compression == DAT_ZSTD)
		return ZSTD_decompress(out->data, out->size, packed->data, packed->size) ==
		       out->size;

	uLongf size = out->size;
	return compression == DAT_ZLIB &&
	       uncompress(out->data, &size, packed->data, packed->size) == Z_OK &&
	       size == out->size;
}

void dat_input_packed_block(struct dat_input *in, enum dat_compression compression,
			    struct buffer *out)
{
	uint64_t start = in->at;
	uint64_t packed_bytes = dat_input_uint(in, 4), plain_bytes = dat_input_uint(in, 4);

	_cleanup_buffer_ struct buffer packed = { 0 };
	dat_input_block(in, packed_bytes, &packed);
	if (resize(in, plain_bytes, out) && plain_bytes > 0 && !unpack(compression, &packed, out)) {
		dat_input_fail(in, start, "a compressed block does not unpack");
		buffer_clear(out);
	}
}
