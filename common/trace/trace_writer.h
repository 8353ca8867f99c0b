/*
 * Writes one trace file to a descriptor, front to back, so a pipe will do: opening packets, chunks,
 * closing packets, index, footer. Its writes block, and a signal ends them with -EINTR.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/trace/wall_clock.h"
#include "protos/records.pb-c.h"

#define TRACE_FORMAT_VERSION 1

struct trace_totals {
	uint64_t n_events, n_samples, n_spans, n_lost, n_gaps, size_bytes;
};

void trace_totals_add(struct trace_totals *totals, const struct chunk_info *info, size_t size);

struct trace_writer;

/*
 * Writes the opening packets: ours, and from the same header those that Perfetto reads (clocks,
 * system, attributes, start of tracing, an instant for each firing). The caller keeps `fd`.
 */
_must_check_ int trace_writer_new(int fd, const Tracedd__Header *header, struct trace_writer **ret,
				  struct error *err);
void trace_writer_free(struct trace_writer *writer);
DEFINE_CLEANUP(struct trace_writer *, trace_writer_free);

/* Adds a sealed chunk. Small writes are gathered until a flush. */
_must_check_ int trace_writer_add(struct trace_writer *writer, const struct chunk_info *info,
				  const void *bytes, size_t size, struct error *err);

/* The same for a chunk from elsewhere: it is checked, and resealed if this file needs it so. */
_must_check_ int trace_writer_add_copy(struct trace_writer *writer, const struct chunk_info *info,
				       const void *bytes, size_t size, struct error *err);

/* Seals framed packets into one chunk, compressed as header->spec says. */
_must_check_ int trace_writer_add_plain(struct trace_writer *writer, const struct chunk_info *info,
					struct reader packets, struct error *err);

/*
 * Whatever is added from now on, other than by trace_writer_add(), belongs to a further machine.
 * It is placed on the timeline of the first, whose clocks are given, by wall-clock time.
 */
_must_check_ int trace_writer_add_machine(struct trace_writer *writer,
					  const Tracedd__Header *header,
					  const Tracedd__Clocks *first_clocks, struct error *err);

/* Seals framed packets of any total size into META chunks, compressed as header->spec says. */
_must_check_ int trace_writer_add_meta(struct trace_writer *writer, const void *packets,
				       size_t size, struct error *err);

_must_check_ int trace_writer_flush(struct trace_writer *writer, struct error *err);
_must_check_ int trace_writer_finish(struct trace_writer *writer, const Tracedd__Closing *closing,
				     struct error *err);

const struct trace_totals *trace_writer_totals(const struct trace_writer *writer);
struct chunk_codec *trace_writer_codec(struct trace_writer *writer);

/* Appends a framed ClockSnapshot packet, for a META chunk or a COUNTERS chunk. */
void trace_put_clocks(const Tracedd__Clocks *clocks, struct buffer *out);
/* The same for each reading that is later than `after_ns`. */
void trace_put_readings(struct wall_clock clock, uint64_t after_ns, struct buffer *out);
