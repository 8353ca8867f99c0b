#include "common/base/wire.h"

#include "common/base/text.h"

#define LENGTH_BYTES 4
#define NESTED_MAX_BYTES (256 * MIB - 1)

void wire_put_varint(struct buffer *out, uint64_t value)
{
	uint8_t *at = buffer_reserve(out, WIRE_VARINT_MAX_BYTES);
	if (at)
		out->size += (size_t)(wire_store_varint(at, value) - at);
}

void wire_put_uint(struct buffer *out, uint32_t tag, uint64_t value)
{
	wire_put_varint(out, WIRE_KEY(tag, WIRE_VARINT));
	wire_put_varint(out, value);
}

void wire_put_int(struct buffer *out, uint32_t tag, int64_t value)
{
	wire_put_uint(out, tag, (uint64_t)value);
}

void wire_put_fixed64(struct buffer *out, uint32_t tag, uint64_t value)
{
	wire_put_varint(out, WIRE_KEY(tag, WIRE_FIXED64));
	buffer_put(out, &value, sizeof(value));
}

void wire_put_bytes(struct buffer *out, uint32_t tag, const void *bytes, size_t size)
{
	wire_put_varint(out, WIRE_KEY(tag, WIRE_BYTES));
	wire_put_varint(out, size);
	buffer_put(out, bytes, size);
}

void wire_put_string(struct buffer *out, uint32_t tag, const char *text)
{
	size_t size = strlen(text);
	if (text_is_utf8(text, size)) {
		wire_put_bytes(out, tag, text, size);
		return;
	}
	size_t begun = wire_begin(out, tag);
	text_put_utf8(out, text, size);
	wire_end(out, begun);
}

void wire_put_fields(struct buffer *out, const ProtobufCMessage *message)
{
	uint8_t *at = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
	if (at)
		out->size += protobuf_c_message_pack(message, at);
}

void wire_put_message(struct buffer *out, uint32_t tag, const ProtobufCMessage *message)
{
	wire_put_varint(out, WIRE_KEY(tag, WIRE_BYTES));
	wire_put_varint(out, protobuf_c_message_get_packed_size(message));
	wire_put_fields(out, message);
}

size_t wire_begin(struct buffer *out, uint32_t tag)
{
	wire_put_varint(out, WIRE_KEY(tag, WIRE_BYTES));
	buffer_put(out, (uint8_t[LENGTH_BYTES]){ 0 }, LENGTH_BYTES);
	return out->size;
}

void wire_end(struct buffer *out, size_t begun)
{
	if (out->size - begun > NESTED_MAX_BYTES)
		out->failed = true;
	if (!out->failed)
		wire_store_length4(out->data + begun - LENGTH_BYTES, out->size - begun);
}

void message_free(void *message)
{
	if (message)
		protobuf_c_message_free_unpacked(message, NULL);
}

void *message_copy(const ProtobufCMessage *message)
{
	_cleanup_buffer_ struct buffer packed = { 0 };
	wire_put_fields(&packed, message);
	if (packed.failed)
		return NULL;
	return protobuf_c_message_unpack(message->descriptor, NULL, packed.size, packed.data);
}
