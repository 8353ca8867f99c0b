/* Cuts a chunk down to a range of time, so that files can begin and end at exact moments. */
#pragma once

#include "common/ftrace/catalog.h"
#include "common/trace/time_range.h"
#include "common/trace/trace_writer.h"

/*
 * Adds to `writer` what the sealed chunk holds of `range`: all of it unchanged, nothing, or a
 * re-encoded part. A gap is clipped too, and its count goes to the range that holds its end, so
 * adjacent ranges share out every event and every loss exactly once.
 */
_must_check_ int trace_writer_add_range(struct trace_writer *writer, const struct catalog *catalog,
					const struct chunk_info *info, const void *bytes,
					size_t size, struct time_range range, struct error *err);
