/*
 * Protobuf's wire format. wire_store_*() write through a raw pointer into room that the caller has
 * made sure of, for the per-event path. wire_put_*() append to a buffer. wire_next() reads.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/buffer.h"
#include "common/base/reader.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5,
};

#define WIRE_VARINT_MAX_BYTES 10
#define WIRE_KEY(tag, type) ((uint64_t)(tag) << 3 | (type))

static inline uint8_t *wire_store_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	return at;
}

/* A length below 2^28 as a varint padded to four bytes. */
static inline void wire_store_length4(uint8_t *at, size_t length)
{
	at[0] = (uint8_t)(length | 0x80);
	at[1] = (uint8_t)(length >> 7 | 0x80);
	at[2] = (uint8_t)(length >> 14 | 0x80);
	at[3] = (uint8_t)(length >> 21 & 0x7f);
}

void wire_put_varint(struct buffer *out, uint64_t value);
void wire_put_uint(struct buffer *out, uint32_t tag, uint64_t value);
void wire_put_int(struct buffer *out, uint32_t tag, int64_t value);
void wire_put_fixed64(struct buffer *out, uint32_t tag, uint64_t value);
void wire_put_bytes(struct buffer *out, uint32_t tag, const void *bytes, size_t size);
/* Replaces whatever is not UTF-8 with U+FFFD. */
void wire_put_string(struct buffer *out, uint32_t tag, const char *text);
void wire_put_message(struct buffer *out, uint32_t tag, const ProtobufCMessage *message);
/* The message's fields alone, with no key or length before them. */
void wire_put_fields(struct buffer *out, const ProtobufCMessage *message);

/* Opens a nested message. Pass the result to wire_end() after writing its fields. */
size_t wire_begin(struct buffer *out, uint32_t tag);
void wire_end(struct buffer *out, size_t begun);

struct wire_field {
	uint32_t tag;
	enum wire_type type;
	uint64_t value; /* of a varint or fixed field */
	struct reader bytes; /* of a WIRE_BYTES field; otherwise empty */
};

/* False at the end, and on damage, which fails the reader. Inlined, `field` stays in registers. */
static inline __attribute__((always_inline)) bool wire_next(struct reader *r,
							    struct wire_field *field)
{
	if (reader_left(r) == 0)
		return false;

	uint64_t key = reader_varint(r);
	field->tag = (uint32_t)(key >> 3);
	field->type = (enum wire_type)(key & 7);
	field->value = 0;
	field->bytes = (struct reader){ .start = r->start, .at = r->at, .end = r->at };

	if (likely(field->type == WIRE_VARINT))
		field->value = reader_varint(r);
	else if (field->type == WIRE_BYTES)
		field->bytes = reader_slice(r, reader_varint(r));
	else if (field->type == WIRE_FIXED64)
		field->value = reader_u64(r);
	else if (field->type == WIRE_FIXED32)
		field->value = reader_u32(r);
	else
		reader_fail(r);

	if (unlikely(field->tag == 0 || key >> 32))
		reader_fail(r);
	return !reader_failed(r);
}

/* Frees a message that protobuf-c unpacked. Accepts NULL. */
void message_free(void *message);
/* A deep copy to be freed with message_free(), or NULL. */
void *message_copy(const ProtobufCMessage *message);

#define _cleanup_message_ _cleanup_(message_freep)
static inline void message_freep(void *pointer)
{
	message_free(*(void **)pointer);
}
