/* A hash map from 64-bit ids to pointers, which it does not own. Zero-initialise to start. */
#pragma once

#include "common/base/macros.h"

struct id_map_slot {
	uint64_t id;
	void *value; /* NULL in an empty slot */
};

struct id_map {
	struct id_map_slot *slots;
	size_t n_slots, n_used;
};

void id_map_deinit(struct id_map *map);
void *id_map_get(const struct id_map *map, uint64_t id);
/* Adds or replaces; `value` is not NULL. False when memory is out, which replacing never is. */
_must_check_ bool id_map_put(struct id_map *map, uint64_t id, void *value);
/* Returns what was removed. Not to be called while iterating. */
void *id_map_remove(struct id_map *map, uint64_t id);

struct id_map_slot *id_map_next(const struct id_map *map, struct id_map_slot *after);
#define id_map_foreach(slot, map) \
	for (struct id_map_slot *slot = id_map_next(map, NULL); slot; slot = id_map_next(map, slot))
