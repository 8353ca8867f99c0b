/* The header for one machine of a copy, from the headers of its parts. */
#pragma once

#include "client/export/trace_parts.h"

/* Zero-initialise to start. It points into itself and into the parts, so it stays where it is. */
struct copy_header {
	Tracedd__Header header;
	Tracedd__SessionSpec spec;
	Tracedd__Clocks clocks;
	uint64_t session_id[2];
	size_t firings_capacity, sensitive_capacity, notes_capacity;
};

/* `parts` are in time order. */
_must_check_ int copy_header_init(struct copy_header *copy, const struct trace_part *parts,
				  size_t n_parts, struct error *err);
void copy_header_deinit(struct copy_header *copy);

/* The file's clocks as they stood at that time. */
Tracedd__Clocks clocks_at(const struct trace_file *file, uint64_t ts_ns);
