/* What an address means in the source: a function, and those inlined into it at that address. */
#pragma once

#include "common/stacks/stack_set.h"
#include "common/trace/time_range.h"

#define INLINE_DEPTH_MAX 32

/* Its texts belong to whoever found it. */
struct place {
	const char *function; /* as the binary spells it, or NULL */
	const char *source; /* or NULL */
	unsigned line;
};

struct places {
	struct place items[INLINE_DEPTH_MAX]; /* outermost first */
	size_t n_items;
};

/* Adds a frame for each place, with the module and the offset of `frame`. */
void places_add_frames(const struct places *places, struct frame frame, struct stack_set *set,
		       uint32_t ret[INLINE_DEPTH_MAX]);

/* What was at an address of generated code, and for how long. */
struct timed_name {
	const char *name; /* or NULL */
	struct time_range valid;
};
