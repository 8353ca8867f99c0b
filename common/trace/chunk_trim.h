/* Cuts a chunk down to a range of time, so that files can begin and end at exact moments. */
#pragma once

#include "common/ftrace/event_cursor.h"
#include "common/trace/time_range.h"
#include "common/trace/trace_writer.h"

/*
 * Adds to `writer` what the sealed chunk holds of `range`: all of it unchanged, nothing, or a
 * re-encoded part. A gap is clipped too, and its count goes to the range that holds its end, so
 * adjacent ranges share out every event and every loss exactly once. A damaged chunk is logged,
 * and becomes a gap.
 */
_must_check_ int trace_writer_add_range(struct trace_writer *writer, const struct catalog *catalog,
					const struct chunk_info *info, const void *bytes,
					size_t size, struct time_range range, struct error *err);

/* What else a copy may have to change; see struct ftrace_rewrite. */
struct chunk_change {
	const struct catalog *catalog;
	struct time_range range;
	const struct catalog *new_catalog;
	const size_t *new_indexes;
	bool resumed;

	/* Optional, but only together: which events, and whose samples, to keep. */
	bool (*keep_event)(void *userdata, const struct event *event);
	bool (*keep_thread)(void *userdata, int32_t tid, uint64_t ts_ns);
	void *userdata;
};

_must_check_ int trace_writer_add_changed(struct trace_writer *writer,
					  const struct chunk_change *change,
					  const struct chunk_info *info, const void *bytes,
					  size_t size, struct error *err);

/* The part of a gap within the range, or GAP_NONE. Its count goes with its end. */
struct gap gap_clip(struct gap gap, struct time_range range);

/* Adds a chunk that holds only the gap, or nothing for GAP_NONE. */
_must_check_ int trace_writer_add_gap(struct trace_writer *writer, enum chunk_kind kind,
				      int32_t cpu, const struct gap *gap, struct error *err);
