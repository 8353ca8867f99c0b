/*
 * Writes names into chunks of stacks. They go into each chunk's own frames, rather than into a
 * table at the end of the file, so they survive `cut` and `merge`.
 */
#pragma once

#include "client/symbols/symbolizer.h"

enum names_wanted {
	NAMES_ALL,
	NAMES_GENERATED, /* only those that go away with their process */
};

/* 1 with the chunk's new packets in `out`, or 0 if it has no samples. */
_must_check_ int chunk_put_named(struct symbolizer *symbolizer, enum names_wanted wanted,
				 const struct chunk_info *info, struct reader packets,
				 struct buffer *out, struct error *err);

typedef int named_chunk_visitor(const void *sealed, size_t size, void *userdata, struct error *err);

/* Visits the named version of each of the file's chunks that have stacks, in order. */
_must_check_ int trace_visit_named_chunks(const struct trace_file *file,
					  struct symbolizer *symbolizer, enum names_wanted wanted,
					  named_chunk_visitor *visit, void *userdata,
					  struct error *err);
