#include "client/base/top_n.h"

#include <string.h>

#include "common/base/buffer.h"

void top_n_deinit(struct top_n *top)
{
	free(top->items);
	*top = (struct top_n){ 0 };
}

void top_n_sort(struct top_n *top, const struct top_n_rule *rule)
{
	if (top->n_items > 1)
		qsort(top->items, top->n_items, rule->item_bytes, rule->compare);
	top->n_items = MIN(top->n_items, rule->limit);
	top->is_full = top->n_items == rule->limit;
}

bool top_n_offer(struct top_n *top, const struct top_n_rule *rule, const void *item)
{
	assert(rule->limit > 0);
	const void *cutoff = top_n_cutoff(top, rule);
	if (cutoff && rule->compare(item, cutoff) >= 0)
		return true;
	if (!array_reserve_sized(&top->items, &top->capacity, top->n_items + 1, rule->item_bytes))
		return false;

	memcpy((char *)top->items + top->n_items++ * rule->item_bytes, item, rule->item_bytes);
	if (top->n_items >= 2 * rule->limit)
		top_n_sort(top, rule);
	return true;
}

bool top_n_merge(struct top_n *into, const struct top_n_rule *rule, const struct top_n *from)
{
	for (size_t i = 0; i < from->n_items; i++)
		if (!top_n_offer(into, rule, (char *)from->items + i * rule->item_bytes))
			return false;
	return true;
}
