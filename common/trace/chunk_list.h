/* Finds the chunks of a file: through its index, or else by walking from header to header. */
#pragma once

#include "common/chunk/chunk.h"
#include "protos/records.pb-c.h"

#define CHUNK_LIST_MAX (16 * 1024 * 1024)

/* Zero-initialise to start. */
struct chunk_list {
	struct trace_chunk *chunks; /* in file order */
	size_t n_chunks, capacity;
	Tracedd__Closing *closing; /* NULL if the file has none */
	bool truncated; /* it has no footer */
	bool lacks_end; /* nor the start of its trailer, so further chunks may have followed */
	/* Stretches that the walk had to skip. */
	uint64_t n_damaged, first_damaged_offset, last_damaged_offset;
};

void chunk_list_deinit(struct chunk_list *list);

/* `offset` is that of any packet between the file's header and its first chunk. */
_must_check_ int chunk_list_load(struct chunk_list *list, int fd, uint64_t offset,
				 uint64_t file_bytes, struct error *err);
