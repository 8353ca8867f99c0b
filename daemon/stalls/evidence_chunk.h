/* Builds a chunk of the kind STALLS, a packet at a time. Zero-initialise to start. */
#pragma once

#include "common/base/id_map.h"
#include "common/chunk/chunk.h"
#include "common/chunk/packet.h"
#include "protos/stalls.pb-c.h"

/* The fields of StallEvidence. */
enum evidence_field {
	EVIDENCE_INCIDENT = 1,
	EVIDENCE_CGROUP = 2,
	EVIDENCE_DISK = 3,
	EVIDENCE_DISK_USER = 4,
	EVIDENCE_SOFTIRQS = 5,
	EVIDENCE_PREVIOUS_NS = 6,
	EVIDENCE_SKIPPED = 7,
	EVIDENCE_USAGE = 8,
};

struct evidence_chunk {
	struct buffer packets;
	struct open_packet open;
	uint64_t start_ns, end_ns;
	struct id_map tids; /* used as a set */
};

void evidence_chunk_deinit(struct evidence_chunk *chunk);

/* Between these two, write the packet's fields to `packets`. */
void evidence_chunk_begin(struct evidence_chunk *chunk, uint64_t ts_ns);
void evidence_chunk_end(struct evidence_chunk *chunk);

/* So that the file will have its name. Ignores 0. */
void evidence_chunk_mention(struct evidence_chunk *chunk, int32_t tid);

/* Puts it into the sink, or a gap if that fails, and starts the next. */
void evidence_chunk_seal(struct evidence_chunk *chunk, struct chunk_codec *codec,
			 Tracedd__Compression compression, struct chunk_sink *sink);
