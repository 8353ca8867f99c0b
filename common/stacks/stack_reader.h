/*
 * Reads what a stack_writer wrote, from bytes that we do not trust. The chunk's stacks go into the
 * caller's set, and samples come out with that set's numbers. Zero-initialise to start.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/wire.h"
#include "common/stacks/stack_set.h"
#include "protos/stacks.pb-c.h"

/* From a chunk's iids, which count up from 1, to a set's numbers. */
struct iid_table {
	uint32_t *ids;
	size_t n_ids, capacity;
};

struct stack_reader {
	/* Known once the first sample has been read. */
	Tracedd__StackSource *source;
	uint32_t sequence, machine;

	struct stack_set *set;
	struct reader packets;
	struct iid_table texts, modules, frames, stacks, objects;
};

void stack_reader_deinit(struct stack_reader *reader);

/* Starts on a chunk's packets. A reader may be used again and again. */
void stack_reader_start(struct stack_reader *reader, struct reader packets, struct stack_set *set);

/* Gives 1 and a sample, 0 at the end, or a negative errno. */
_must_check_ int stack_reader_next(struct stack_reader *reader, struct stack_sample *ret,
				   struct error *err);
