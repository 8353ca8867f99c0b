/* What an address means in the source: a function, and those inlined into it at that address. */
#pragma once

#include "common/base/macros.h"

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
