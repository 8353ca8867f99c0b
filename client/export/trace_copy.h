/*
 * Writes a trace file from parts of others: what cut, merge, symbolize and the Perfetto export
 * share. It reads only the chunks that it needs, and copies them sealed wherever it can.
 */
#pragma once

#include "client/export/trace_parts.h"

struct copy_options {
	const char *reason; /* for the header; NULL keeps the first part's */
	const char *compress; /* as --compress takes it; NULL keeps the first part's */

	/*
	 * Optional. Sees each SAMPLES and OFF_CPU chunk that is copied whole. Returns 1 with other
	 * packets in `out`, or 0 to keep it.
	 */
	int (*edit)(void *userdata, const struct trace_file *file, const struct chunk_info *info,
		    struct reader packets, struct buffer *out, struct error *err);
	void *userdata;
};

/* --compress */
extern const struct option_row compress_options[];

/* Arranges the parts first. */
_must_check_ int trace_copy(struct trace_parts *parts, const struct copy_options *options, int fd,
			    struct trace_totals *ret_totals, struct error *err);

/* How much time the copy of arranged parts covers. */
uint64_t trace_copy_duration_ns(const struct trace_parts *parts);
