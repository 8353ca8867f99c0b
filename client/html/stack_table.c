#include "client/html/stack_table.h"

#include <string.h>

#include "common/stacks/stack_set.h"

void stack_table_deinit(struct stack_table *table)
{
	interner_deinit(&table->names);
	interner_deinit(&table->stacks);
}

static uint32_t intern(struct stack_table *table, struct interner *into, const void *bytes,
		       size_t size)
{
	const struct interned *item = interner_find(into, bytes, size);
	if (item)
		return item->id;
	table->is_full |=
		table->names.size_bytes + table->stacks.size_bytes + size > STACK_TABLE_MAX_BYTES;
	if (table->is_full)
		return 0;
	item = interner_add(into, bytes, size, NULL);
	table->failed |= !item;
	return item ? item->id : 0;
}

uint32_t stack_table_add(struct stack_table *table, const char *frames)
{
	uint32_t ids[STACK_DEPTH_MAX];
	size_t n = 0;
	for (const char *end; n < STACK_DEPTH_MAX && (end = strchr(frames, '\n'));
	     frames = end + 1) {
		ids[n] = intern(table, &table->names, frames, (size_t)(end - frames));
		if (ids[n++] == 0)
			return 0;
	}
	return n ? intern(table, &table->stacks, ids, n * sizeof(*ids)) : 0;
}

void stack_table_put_json(const struct stack_table *table, struct json *json)
{
	json->out->failed |= table->failed;
	json_array(json, "names");
	items_foreach(name, table->names.items, table->names.n_items)
		json_text(json, NULL, (*name)->bytes, (*name)->size);
	json_array_end(json);

	json_array(json, "stacks");
	items_foreach(stack, table->stacks.items, table->stacks.n_items) {
		const uint32_t *ids = (const void *)(*stack)->bytes;
		json_array(json, NULL);
		items_foreach(id, ids, (*stack)->size / sizeof(*ids))
			json_uint(json, NULL, *id - 1);
		json_array_end(json);
	}
	json_array_end(json);
}
