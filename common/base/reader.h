/*
 * A bounded cursor over bytes that we do not trust. After an overrun it yields zeros and stays
 * failed, so one check covers a whole record. Integers are little-endian and may be unaligned.
 */
#pragma once

#include <string.h>

#include "common/base/macros.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

struct reader {
	const uint8_t *start, *at, *end;
	bool failed;
};

static inline struct reader reader_over(const void *bytes, size_t size)
{
	const uint8_t *start = bytes ? bytes : (const void *)"";
	return (struct reader){ .start = start, .at = start, .end = start + (bytes ? size : 0) };
}

static inline bool reader_failed(const struct reader *r)
{
	return r->failed;
}

static inline size_t reader_left(const struct reader *r)
{
	return (size_t)(r->end - r->at);
}

static inline size_t reader_offset(const struct reader *r)
{
	return (size_t)(r->at - r->start);
}

/* Leaves nothing to read, and the offset where it was. */
static inline void reader_fail(struct reader *r)
{
	r->failed = true;
	r->end = r->at;
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *reader_bytes(struct reader *r, uint64_t size)
{
	if (unlikely(r->failed || size > reader_left(r))) {
		reader_fail(r);
		return NULL;
	}
	r->at += size;
	return r->at - size;
}

/* A cursor over the next `size` bytes. Its offsets count from the same start as the parent's. */
static inline struct reader reader_slice(struct reader *r, uint64_t size)
{
	const uint8_t *at = r->at;
	bool failed = !reader_bytes(r, size);
	return (struct reader){ .start = r->start, .at = at, .end = r->at, .failed = failed };
}

/* An unsigned integer of up to 8 bytes. */
static inline uint64_t reader_uint(struct reader *r, size_t size)
{
	uint64_t value = 0;
	const uint8_t *bytes = reader_bytes(r, size <= sizeof(value) ? size : UINT64_MAX);
	if (likely(bytes))
		memcpy(&value, bytes, MIN(size, sizeof(value)));
	return value;
}

static inline uint8_t reader_u8(struct reader *r)
{
	return (uint8_t)reader_uint(r, 1);
}

static inline uint16_t reader_u16(struct reader *r)
{
	return (uint16_t)reader_uint(r, 2);
}

static inline uint32_t reader_u32(struct reader *r)
{
	return (uint32_t)reader_uint(r, 4);
}

static inline uint64_t reader_u64(struct reader *r)
{
	return reader_uint(r, 8);
}

/* A NUL-terminated string; "" after a failure. */
static inline const char *reader_string(struct reader *r)
{
	const uint8_t *nul = memchr(r->at, 0, reader_left(r));
	const uint8_t *text = reader_bytes(r, nul ? (uint64_t)(nul - r->at) + 1 : UINT64_MAX);
	return text ? (const char *)text : "";
}

static inline uint64_t reader_varint(struct reader *r)
{
	if (likely(r->at < r->end && *r->at < 0x80))
		return *r->at++;

	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && r->at < r->end; shift += 7) {
		uint8_t byte = *r->at++;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	reader_fail(r);
	return 0;
}
