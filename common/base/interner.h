/*
 * Gives each distinct run of bytes a number, counting from 1, and keeps one copy of it.
 * Zero-initialise to start. The owner bounds it, by watching n_items and size_bytes.
 */
#pragma once

#include "common/base/id_map.h"

struct interned {
	struct interned *same_hash;
	uint32_t id, size;
	_Alignas(8) char bytes[]; /* with a NUL behind them */
};

struct interner {
	struct id_map by_hash;
	struct interned **items;
	size_t n_items, capacity, size_bytes;
};

/* Also empties it for further use. */
void interner_deinit(struct interner *interner);

/* NULL when memory is out. The item stays where it is until deinit. `is_new` may be NULL. */
const struct interned *interner_add(struct interner *interner, const void *bytes, size_t size,
				    bool *is_new);
const struct interned *interner_find(const struct interner *interner, const void *bytes,
				     size_t size);

/* The kept copy of a string, or NULL when memory is out. */
const char *interner_text(struct interner *interner, const char *text);

static inline const struct interned *interner_get(const struct interner *interner, uint64_t id)
{
	return id >= 1 && id <= interner->n_items ? interner->items[id - 1] : NULL;
}
