/*
 * Builds a chunk of samples or of waits. Its first packet has no timestamp: it clears the sequence
 * and holds the defaults and all the interned data. A packet for each sample follows, so dropping
 * some of those leaves a valid chunk. Zero-initialise, and set the first fields.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/stacks/stack_set.h"
#include "protos/stacks.pb-c.h"

struct stack_writer {
	enum chunk_kind kind;
	const Tracedd__StackSource *source;
	uint32_t sequence; /* 0 for the kind's own */
	uint32_t machine;

	struct stack_set set; /* add a sample's stacks here, and nothing that no sample uses */
	struct buffer samples;
	struct chunk_info info;
};

void stack_writer_deinit(struct stack_writer *writer);
void stack_writer_add(struct stack_writer *writer, const struct stack_sample *sample);

/* About how large the chunk would be before compression. */
size_t stack_writer_size_bytes(const struct stack_writer *writer);

/* Appends the chunk's packets. */
void stack_writer_put(const struct stack_writer *writer, struct buffer *out);

/* Leaves the writer and its set empty, after a failure too. */
_must_check_ int stack_writer_seal(struct stack_writer *writer, struct chunk_codec *codec,
				   Tracedd__Compression compression, struct chunk **ret,
				   struct error *err);
