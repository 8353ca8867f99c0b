/*
 * A trace is a run of framed TracePackets: 0x0A, a varint length, the packet. These are the packet
 * fields that the file's own code reads or writes.
 */
#pragma once

#include "common/base/wire.h"

/* The field of Trace that holds a packet: wire_begin(out, TRACE_PACKET) opens one. */
#define TRACE_PACKET 1

enum packet_field {
	PACKET_FTRACE_EVENTS = 1,
	PACKET_PROCESS_TREE = 2,
	PACKET_CLOCK_SNAPSHOT = 6,
	PACKET_SYS_STATS = 7,
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_PREVIOUS_DROPPED = 42,
	PACKET_SYSTEM_INFO = 45,
	PACKET_DEFLATED = 50,
	PACKET_DEFAULTS = 59,
	PACKET_TRACK_DESCRIPTOR = 60,
	PACKET_PERF_SAMPLE = 66,
	PACKET_SERVICE_EVENT = 69,
	PACKET_MACHINE_ID = 98,
	PACKET_REMOTE_CLOCK_SYNC = 107,
	PACKET_ATTRIBUTES = 126,
	PACKET_ZSTD = 133,

	/* Private: FilePacket in protos/file.proto. */
	PACKET_CHUNK = 20000,
	PACKET_CHECK = 20001,
	PACKET_HEADER = 20002,
	PACKET_CLOSING = 20003,
	PACKET_INDEX = 20004,
	PACKET_FOOTER = 20005,
	PACKET_TASK = 20006,

	PACKET_STALL_EVIDENCE = 20050, /* protos/stalls.proto */
};

/* The sequence of packets that need one but use no interned data. */
#define SEQUENCE_STATELESS 1

/* The next packet of a run. False at the end, and on damage, which fails the reader. */
static inline bool packet_next(struct reader *packets, struct reader *ret)
{
	struct wire_field field;
	if (!wire_next(packets, &field))
		return false;
	if (field.tag != TRACE_PACKET || field.type != WIRE_BYTES) {
		reader_fail(packets);
		return false;
	}
	*ret = field.bytes;
	return true;
}

/* The first field with this tag, in a packet or any other message. */
static inline bool packet_find(struct reader message, uint32_t tag, struct wire_field *ret)
{
	while (wire_next(&message, ret))
		if (ret->tag == tag)
			return true;
	return false;
}

/* A packet that is being written, and the message that is open inside it. */
struct open_packet {
	size_t packet, payload;
};

/* Opens a packet of SEQUENCE_STATELESS, and in it the message under `payload_tag`. */
struct open_packet packet_begin(struct buffer *out, uint64_t ts_ns, uint32_t payload_tag);
void packet_end(struct buffer *out, struct open_packet open);

/* Appends a packet with `bytes` under `tag`, and then their checksum. */
void packet_put_checked(struct buffer *out, uint32_t tag, const void *bytes, size_t size);
/* The reverse. False if the packet is another one, or damaged. */
_must_check_ bool packet_get_checked(struct reader packet, uint32_t tag, struct reader *ret);

/* CRC-32, continuing from `check`; start with 0. */
uint32_t packet_checksum(uint32_t check, const void *bytes, size_t size);
void packet_put_fixed32(struct buffer *out, uint32_t tag, uint32_t value);

/* Appends a run of packets, each marked as that machine's. 0 removes the mark. */
_must_check_ bool packets_put_for_machine(struct buffer *out, struct reader packets,
					  uint32_t machine);
