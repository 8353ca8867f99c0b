/* Reads the packets of any Perfetto trace in order, unwrapping those that are compressed. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/reader.h"

/* Zero-initialise, and set the first two. */
struct perfetto_packets {
	int fd; /* borrowed */
	uint64_t file_bytes;
	uint64_t offset; /* of the next packet in the file */
	bool truncated; /* known at the end */

	struct buffer packet, expanded;
	struct reader inner;
};

void perfetto_packets_deinit(struct perfetto_packets *packets);

/* 1 with a packet's fields, which last until the next call; 0 at the end. */
_must_check_ int perfetto_packets_next(struct perfetto_packets *packets, struct reader *ret,
				       struct error *err);
