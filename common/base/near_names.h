/* Of many names, those nearest to one that was typed in vain. Zero it and set `typed`. */
#pragma once

#include "common/base/buffer.h"

#define NEAR_NAMES_MAX 3
#define NEAR_NAME_BYTES 512

struct near_names {
	const char *typed;
	struct near_name {
		char text[NEAR_NAME_BYTES];
		unsigned distance;
	} items[NEAR_NAMES_MAX]; /* the nearest first */
	size_t n_items;
	bool has_more;
};

/* A name may be NULL, or come again. */
void near_names_offer(struct near_names *near, const char *name);

/* Whether one of them is near. */
bool near_names_has_any(const struct near_names *near);

/* Appends " Did you mean a or b?", or " There is only a." if none is near, or nothing. */
void near_names_put(const struct near_names *near, struct buffer *out);
