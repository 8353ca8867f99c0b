#include "common/chunk/packet.h"

#include <libdeflate.h>

uint32_t packet_checksum(uint32_t check, const void *bytes, size_t size)
{
	return size ? libdeflate_crc32(check, bytes, size) : check;
}

void packet_put_fixed32(struct buffer *out, uint32_t tag, uint32_t value)
{
	wire_put_varint(out, WIRE_KEY(tag, WIRE_FIXED32));
	buffer_put(out, &value, sizeof(value));
}

struct open_packet packet_begin(struct buffer *out, uint64_t ts_ns, uint32_t payload_tag)
{
	size_t packet = wire_begin(out, TRACE_PACKET);
	wire_put_uint(out, PACKET_TIMESTAMP, ts_ns);
	wire_put_uint(out, PACKET_SEQUENCE_ID, SEQUENCE_STATELESS);
	return (struct open_packet){ packet, wire_begin(out, payload_tag) };
}

void packet_end(struct buffer *out, struct open_packet open)
{
	wire_end(out, open.payload);
	wire_end(out, open.packet);
}

void packet_put_checked(struct buffer *out, uint32_t tag, const void *bytes, size_t size)
{
	size_t packet = wire_begin(out, TRACE_PACKET);
	wire_put_bytes(out, tag, bytes, size);
	packet_put_fixed32(out, PACKET_CHECK, packet_checksum(0, bytes, size));
	wire_end(out, packet);
}

bool packet_get_checked(struct reader packet, uint32_t tag, struct reader *ret)
{
	struct wire_field content, check;
	if (!wire_next(&packet, &content) || content.tag != tag || content.type != WIRE_BYTES ||
	    !wire_next(&packet, &check) || check.tag != PACKET_CHECK ||
	    check.value != packet_checksum(0, content.bytes.at, reader_left(&content.bytes)))
		return false;
	*ret = content.bytes;
	return true;
}

bool packets_put_for_machine(struct buffer *out, struct reader packets, uint32_t machine)
{
	for (struct reader packet; packet_next(&packets, &packet);) {
		size_t begun = wire_begin(out, TRACE_PACKET);
		struct wire_field field;
		for (const uint8_t *at = packet.at; wire_next(&packet, &field); at = packet.at)
			if (field.tag != PACKET_MACHINE_ID)
				buffer_put(out, at, (size_t)(packet.at - at));
		if (reader_failed(&packet))
			return false;
		if (machine)
			wire_put_uint(out, PACKET_MACHINE_ID, machine);
		wire_end(out, begun);
	}
	return !reader_failed(&packets);
}
