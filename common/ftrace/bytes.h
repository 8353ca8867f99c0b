/* Unchecked loads and stores for the per-event path. The caller has made sure of the bounds. */
#pragma once

#include <string.h>

#include "common/base/macros.h"

#define _hot_inline_ inline __attribute__((always_inline))
/* Keeps a function from taking the registers of the loop that calls it. */
#define _not_inline_ __attribute__((noinline))
/* Inlines all that a function calls, so that its readers stay in registers. */
#define _flatten_ __attribute__((flatten))

/* store_varint() may write this many bytes, whatever the length of the number. */
#define VARINT_ROOM_BYTES 10

static _hot_inline_ uint16_t load_u16(const uint8_t *at)
{
	uint16_t value;
	memcpy(&value, at, sizeof(value));
	return value;
}

static _hot_inline_ uint32_t load_u32(const uint8_t *at)
{
	uint32_t value;
	memcpy(&value, at, sizeof(value));
	return value;
}

static _hot_inline_ uint64_t load_u64(const uint8_t *at)
{
	uint64_t value;
	memcpy(&value, at, sizeof(value));
	return value;
}

static _hot_inline_ void store_u16(uint8_t *at, uint16_t value)
{
	memcpy(at, &value, sizeof(value));
}

static _hot_inline_ void store_u32(uint8_t *at, uint32_t value)
{
	memcpy(at, &value, sizeof(value));
}

static _hot_inline_ void store_u64(uint8_t *at, uint64_t value)
{
	memcpy(at, &value, sizeof(value));
}

/* As wire_store_varint(), but without a loop: it spreads 56 bits over 8 bytes in three steps. */
static _hot_inline_ uint8_t *store_varint(uint8_t *at, uint64_t value)
{
	const uint64_t continued = UINT64_C(0x8080808080808080);

	if (value < 1 << 7) {
		*at = (uint8_t)value;
		return at + 1;
	}
	if (value < 1 << 14) {
		store_u16(at, (uint16_t)(value + (value & 0x3f80) + 0x80));
		return at + 2;
	}

	uint64_t word = (value & 0xfffffff) | (value >> 28 & 0xfffffff) << 32;
	word += (word & UINT64_C(0x0fffc0000fffc000)) * 3;
	word += word & UINT64_C(0x3f803f803f803f80);
	if (value >> 56) {
		store_u64(at, word | continued);
		store_u16(at + 8, (uint16_t)(value >> 56 | 0x100));
		return at + 9 + (value >> 63);
	}

	unsigned n_continued = (unsigned)(63 - __builtin_clzll(value)) * 37 >> 8; /* / 7 */
	store_u64(at, word | continued >> (64 - 8 * n_continued));
	return at + n_continued + 1;
}

/* Up to 7 bytes that are written often, with their count in the top byte. */
static inline uint64_t snippet_of_varint(uint32_t value)
{
	uint8_t bytes[VARINT_ROOM_BYTES] = { 0 };
	uint64_t size = (uint64_t)(store_varint(bytes, value) - bytes);
	return load_u64(bytes) | size << 56;
}

/* Needs room for 8 bytes. */
static _hot_inline_ uint8_t *store_snippet(uint8_t *at, uint64_t snippet)
{
	store_u64(at, snippet);
	return at + (snippet >> 56);
}
