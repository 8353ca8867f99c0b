/*
 * Makes one timeline for each CPU out of the FTRACE chunks of several ring buffers, such as the
 * instances of a trace.dat or the data sources of Perfetto's recorder. An event that several
 * buffers hold is kept once. The chunks wait in a temporary file, so they may come in any mix, as
 * long as those of one buffer and CPU are in time order.
 */
#pragma once

#include "common/ftrace/catalog.h"
#include "common/trace/trace_writer.h"

#define MERGE_BUFFERS_PER_CPU_MAX 256

struct buffer_merge;
struct buffer_merge *buffer_merge_new(void);
void buffer_merge_free(struct buffer_merge *merge);
DEFINE_CLEANUP(struct buffer_merge *, buffer_merge_free);

/* `buffer` is any number that tells the buffers of the chunk's CPU apart. */
_must_check_ int buffer_merge_add(struct buffer_merge *merge, uint64_t buffer,
				  const struct chunk *chunk, struct error *err);

/*
 * Writes the timelines. An event whose tid is EVENT_TID_UNKNOWN goes to the task that the CPU last
 * switched to, and is left out if there is none.
 */
_must_check_ int buffer_merge_write(struct buffer_merge *merge, const struct catalog *catalog,
				    Tracedd__Compression compression, struct trace_writer *writer,
				    struct error *err);
