/* Keeps the first few of many items by a total order, whatever order they are offered in. */
#pragma once

#include "common/base/macros.h"

struct best_rule {
	size_t item_bytes, limit;
	int (*compare)(const void *a, const void *b); /* negative if `a` is the better */
};

/* Zero-initialise to start. */
struct best {
	void *items; /* up to twice the limit, in no order, until best_sort() */
	size_t n_items, capacity;
	bool is_full; /* items[limit - 1] is then a bar that a newcomer has to clear */
};

void best_deinit(struct best *best);

/* What a newcomer has to beat, for a cheap test before offering it; or NULL. */
static inline const void *best_bar(const struct best *best, const struct best_rule *rule)
{
	return best->is_full ? (char *)best->items + (rule->limit - 1) * rule->item_bytes : NULL;
}

/* These give false when memory is out. */
_must_check_ bool best_offer(struct best *best, const struct best_rule *rule, const void *item);
_must_check_ bool best_merge(struct best *into, const struct best_rule *rule,
			     const struct best *from);

/* Leaves at most `limit` items, the best first. */
void best_sort(struct best *best, const struct best_rule *rule);
