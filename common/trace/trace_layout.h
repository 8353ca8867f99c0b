/* What the writer and the reader agree on beyond the chunks: the opening and the trailer. */
#pragma once

#include "common/base/error.h"
#include "common/chunk/packet.h"
#include "protos/records.pb-c.h"

/* The header lies within this much of the file's start. */
#define TRACE_HEADER_MAX_BYTES (4 * MIB)
/* Past this, about 100,000 chunks, a file gets no index and readers scan it. */
#define TRACE_INDEX_MAX_BYTES (4 * MIB)

#define TRACE_FOOTER_MAGIC "tracedd\n"
#define TRACE_FOOTER_HAS_INDEX 0x1

/* The file's last bytes, and the content of its last packet. */
struct trace_footer {
	uint64_t trailer_offset; /* of the Closing packet, which the index follows */
	uint32_t flags;
	uint32_t check; /* CRC-32 from there up to this field */
	char magic[8];
};

static_assert(sizeof(struct trace_footer) == 24, "the footer's layout is part of the format");

/* Appends the packets that open a file, or those that introduce a further machine. */
void trace_put_opening(const Tracedd__Header *header, struct buffer *out);
void trace_put_machine(const Tracedd__Header *header, const Tracedd__Clocks *first_clocks,
		       struct buffer *out);
void trace_put_closing(const Tracedd__Closing *closing, struct buffer *out);

/* The readings in a ClockSnapshot. False unless it has BOOTTIME and REALTIME. */
bool trace_get_clocks(struct reader snapshot, Tracedd__Clocks *ret);

/* The Header in a run of packets, for message_free(). -ENOMSG if there is none. */
_must_check_ int trace_get_header(struct reader *packets, Tracedd__Header **ret, struct error *err);
