/* Cuts one CPU's events and losses into sealed chunks, each with its tids and task notes. */
#pragma once

#include "common/chunk/chunk.h"
#include "common/ftrace/bundle.h"

#define CHUNK_DEFAULT_BYTES (256 * KIB)

struct chunker {
	struct bundle_writer bundle;
	Tracedd__Compression compression;
	struct chunk_sink *sink;
	size_t chunk_bytes;

	struct gap gap; /* opens the chunk */
	struct gap skipped; /* records left out among its events; a chunk of its own follows */
	struct task_note *notes;
	size_t n_notes, notes_capacity;
};

/* `chunk_bytes` may be 0 for the default. */
void chunker_init(struct chunker *chunker, uint32_t cpu, enum switch_past past,
		  Tracedd__Compression compression, struct chunk_sink *sink, size_t chunk_bytes);
void chunker_deinit(struct chunker *chunker);

void chunker_add(struct chunker *chunker, const struct event *event);

/* Seals the events so far, and opens the next chunk with the gap. */
void chunker_add_gap(struct chunker *chunker, struct chunk_codec *codec, struct gap gap);

/* Counts a record that cannot be decoded. Many of them still make one gap for each chunk. */
void chunker_skip_record(struct chunker *chunker, uint64_t ts_ns);

void chunker_seal(struct chunker *chunker, struct chunk_codec *codec);
void chunker_seal_if_full(struct chunker *chunker, struct chunk_codec *codec);
