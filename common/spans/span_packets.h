/*
 * Spans as the packets of a CHUNK_SPANS chunk: Perfetto track events, with no interned data. A span
 * is filed when it ends, its two halves side by side, so no eviction or cut can part them. A
 * chunk's times therefore enclose the ends of its spans, which may have begun long before.
 */
#pragma once

#include "common/base/id_map.h"
#include "common/chunk/chunk.h"
#include "common/spans/span.h"

/* Gathers one chunk. Zero-initialise to start. */
struct span_writer {
	struct buffer packets;
	struct chunk_info info;
	struct id_map described; /* the tracks that this chunk has a descriptor for */
	struct buffer tids;
};

/* When the span's process and thread were created, or 0: they tell a reused id's lives apart. */
struct span_lives {
	uint64_t process_ns, thread_ns;
};

void span_writer_add(struct span_writer *writer, const struct span *span, struct span_lives lives);
/* Leaves the writer empty, also on failure. */
_must_check_ int span_writer_seal(struct span_writer *writer, struct chunk_codec *codec,
				  Tracedd__Compression compression, struct chunk **ret,
				  struct error *err);
void span_writer_deinit(struct span_writer *writer);

/* Initialise with { .packets = ... }. */
struct span_cursor {
	struct reader packets;
	char name[SPAN_NAME_MAX + 1], id[SPAN_ID_MAX + 1];
	char provider[SPAN_PROVIDER_MAX + 1], version[SPAN_VERSION_MAX + 1];
};

/* The strings last until the next call. False at the end, and on damage, which fails `packets`. */
bool span_cursor_next(struct span_cursor *cursor, struct span *ret);
