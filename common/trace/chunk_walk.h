/* Reads the sound chunks of one kind that touch a range, one after the other, in file order. */
#pragma once

#include "common/trace/trace_file.h"

/* Set the first three, and zero the rest. */
struct chunk_walk {
	const struct trace_file *file;
	enum chunk_kind kind;
	struct time_range range;

	struct reader
		packets; /* of the present chunk; if it ends up failed, the chunk is damaged */
	size_t next;
	struct chunk_codec *codec;
	struct buffer plain;
};

void chunk_walk_deinit(struct chunk_walk *walk);

/* 1 with `packets`, 0 at the end, or a negative errno. */
_must_check_ int chunk_walk_next(struct chunk_walk *walk, struct error *err);
