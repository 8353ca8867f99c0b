/* Keeps the first few of many items by a total order, whatever order they are offered in. */
#pragma once

#include "common/base/macros.h"

struct top_n_rule {
	size_t item_bytes, limit;
	int (*compare)(const void *a, const void *b); /* negative if `a` is the better */
};

/* Zero-initialise to start. */
struct top_n {
	void *items; /* up to twice the limit, in no order, until top_n_sort() */
	size_t n_items, capacity;
	bool is_full; /* items[limit - 1] is then a cutoff that a newcomer has to clear */
};

void top_n_deinit(struct top_n *top);

/* What a newcomer has to beat, for a cheap test before offering it; or NULL. */
static inline const void *top_n_cutoff(const struct top_n *top, const struct top_n_rule *rule)
{
	return top->is_full ? (char *)top->items + (rule->limit - 1) * rule->item_bytes : NULL;
}

/* These give false when memory is out. */
_must_check_ bool top_n_offer(struct top_n *top, const struct top_n_rule *rule, const void *item);
_must_check_ bool top_n_merge(struct top_n *into, const struct top_n_rule *rule,
			      const struct top_n *from);

/* Leaves at most `limit` items, in order. */
void top_n_sort(struct top_n *top, const struct top_n_rule *rule);
