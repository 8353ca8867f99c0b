/* Re-encodes the packets of one FTRACE chunk: for a range of time, or for another catalog. */
#pragma once

#include "common/chunk/chunk.h"
#include "common/ftrace/event_cursor.h"

struct ftrace_rewrite {
	const struct catalog *catalog; /* the chunk's own */
	uint64_t from_ns; /* included */
	uint64_t to_ns; /* excluded */

	/* Optional: the catalog of the new file, and what catalog_merge() gave for the chunk's. */
	const struct catalog *new_catalog;
	const size_t *new_indexes;

	/* Optional. Asked of each event in the range. */
	bool (*keep)(void *userdata, const struct event *event);
	void *userdata;

	/* The new chunk opens with a gap, which Perfetto is to report. */
	bool has_gap;
	/*
	 * The new file has earlier chunks of this CPU that did not precede this one in the
	 * recording, as in the second file of a merge. Setting it needlessly does no harm.
	 */
	bool resumed;
};

/*
 * Replaces the content of `out` with the new packets; there are none if no event is left and there
 * is no gap. `info` comes in as the chunk's, and gets the count of the events that are left and, if
 * there are any, their times. Its gap is left for the caller to clip and to enclose.
 */
_must_check_ int ftrace_rewrite(const struct ftrace_rewrite *how, struct reader packets,
				struct chunk_info *info, struct buffer *out, struct error *err);
