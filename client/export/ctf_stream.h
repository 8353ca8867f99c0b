/* One stream file of a CTF trace: packets of events, whose time never goes back. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

enum ctf_stream_class {
	CTF_STREAM_CPU,
	CTF_STREAM_SPANS,
};

/* Zero-initialise, and set the first four. */
struct ctf_stream {
	int dir_fd; /* borrowed. The file is open only while a packet is written. */
	enum ctf_stream_class class;
	uint32_t cpu;
	uint64_t last_ns; /* where it begins */

	uint64_t packet_start_ns, n_discarded;
	bool after_loss; /* no packet has reported the last of those yet */
	uint64_t n_repaired; /* events that were moved forward in time */
	struct buffer packet; /* append an event's context and fields here */
};

void ctf_stream_deinit(struct ctf_stream *stream);

/* Declares the types, the trace's packet header and both stream classes. */
void ctf_put_stream_metadata(struct buffer *out, int64_t clock_offset_ns);

_must_check_ int ctf_stream_begin_event(struct ctf_stream *stream, uint32_t id, uint64_t ts_ns,
					struct error *err);

/* Notes a loss between the last event and the next. */
_must_check_ int ctf_stream_discard(struct ctf_stream *stream, uint64_t n_events,
				    struct error *err);

/* Writes the last packet. */
_must_check_ int ctf_stream_finish(struct ctf_stream *stream, uint64_t end_ns, struct error *err);

/* Adds bytes to a file of the trace, which is created private. */
_must_check_ int ctf_append_file(int dir_fd, const char *name, const struct buffer *bytes,
				 struct error *err);
