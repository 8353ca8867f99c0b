#include "common/base/interner.h"

#include "common/base/text.h"

void interner_deinit(struct interner *interner)
{
	for (size_t i = 0; i < interner->n_items; i++)
		free(interner->items[i]);
	free(interner->items);
	id_map_deinit(&interner->by_hash);
	*interner = (struct interner){ 0 };
}

static const struct interned *match(const struct interned *item, const void *bytes, size_t size)
{
	while (item && (item->size != size || (size && memcmp(item->bytes, bytes, size) != 0)))
		item = item->same_hash;
	return item;
}

const struct interned *interner_find(const struct interner *interner, const void *bytes,
				     size_t size)
{
	return match(id_map_get(&interner->by_hash, text_hash(bytes, size)), bytes, size);
}

const struct interned *interner_add(struct interner *interner, const void *bytes, size_t size,
				    bool *is_new)
{
	uint64_t hash = text_hash(bytes, size);
	struct interned *first = id_map_get(&interner->by_hash, hash);
	const struct interned *found = match(first, bytes, size);
	if (is_new)
		*is_new = !found;
	if (found)
		return found;

	if (size >= UINT32_MAX ||
	    !array_reserve(interner->items, interner->capacity, interner->n_items + 1))
		return NULL;
	struct interned *item = malloc(sizeof(*item) + size + 1);
	if (!item || !id_map_put(&interner->by_hash, hash, item)) {
		free(item);
		return NULL;
	}

	item->same_hash = first;
	item->id = (uint32_t)interner->n_items + 1;
	item->size = (uint32_t)size;
	if (size)
		memcpy(item->bytes, bytes, size);
	item->bytes[size] = '\0';
	interner->items[interner->n_items++] = item;
	interner->size_bytes += sizeof(*item) + size + 1;
	return item;
}

const char *interner_text(struct interner *interner, const char *text)
{
	const struct interned *item = interner_add(interner, text, strlen(text), NULL);
	return item ? item->bytes : NULL;
}
