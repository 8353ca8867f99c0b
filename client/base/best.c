#include "client/base/best.h"

#include <string.h>

#include "common/base/buffer.h"

void best_deinit(struct best *best)
{
	free(best->items);
	*best = (struct best){ 0 };
}

void best_sort(struct best *best, const struct best_rule *rule)
{
	if (best->n_items > 1)
		qsort(best->items, best->n_items, rule->item_bytes, rule->compare);
	best->n_items = MIN(best->n_items, rule->limit);
	best->is_full = best->n_items == rule->limit;
}

bool best_offer(struct best *best, const struct best_rule *rule, const void *item)
{
	assert(rule->limit > 0);
	const void *bar = best_bar(best, rule);
	if (bar && rule->compare(item, bar) >= 0)
		return true;
	if (!array_reserve_sized(&best->items, &best->capacity, best->n_items + 1,
				 rule->item_bytes))
		return false;

	memcpy((char *)best->items + best->n_items++ * rule->item_bytes, item, rule->item_bytes);
	if (best->n_items >= 2 * rule->limit)
		best_sort(best, rule);
	return true;
}

bool best_merge(struct best *into, const struct best_rule *rule, const struct best *from)
{
	for (size_t i = 0; i < from->n_items; i++)
		if (!best_offer(into, rule, (char *)from->items + i * rule->item_bytes))
			return false;
	return true;
}
