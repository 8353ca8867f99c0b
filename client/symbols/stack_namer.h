/*
 * Names the generated code in a stack. An address has different functions at different times, so
 * this comes before stacks are summed up. For one set and one thread; several may share a
 * symbolizer. Zero-initialise to start.
 */
#pragma once

#include "client/symbols/symbolizer.h"

struct stack_namer {
	struct timed_id *stacks, *frames; /* by the set's numbers: the latest answers */
	size_t n_stacks, n_frames;
	size_t n_modules_seen;
	bool has_generated_code;
};

void stack_namer_deinit(struct stack_namer *namer);

/* Replaces the sample's stack and its waker's. Without a symbolizer it does nothing. */
void stack_namer_name(struct stack_namer *namer, struct symbolizer *symbolizer,
		      struct stack_set *set, struct stack_sample *sample);
