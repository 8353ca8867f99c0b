#include "common/base/id_map.h"

#include <stdlib.h>

void id_map_deinit(struct id_map *map)
{
	free(map->slots);
	*map = (struct id_map){ 0 };
}

static size_t home_of(const struct id_map *map, uint64_t id)
{
	return (size_t)((id ^ id >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (map->n_slots - 1);
}

/* The slot that holds `id`, or the empty one where it would go. */
static struct id_map_slot *probe(const struct id_map *map, uint64_t id)
{
	size_t i = home_of(map, id);
	while (map->slots[i].value && map->slots[i].id != id)
		i = (i + 1) & (map->n_slots - 1);
	return &map->slots[i];
}

void *id_map_get(const struct id_map *map, uint64_t id)
{
	return map->n_slots ? probe(map, id)->value : NULL;
}

static bool grow(struct id_map *map)
{
	struct id_map larger = { .n_slots = MAX(map->n_slots * 2, 16), .n_used = map->n_used };
	larger.slots = calloc(larger.n_slots, sizeof(*larger.slots));
	if (!larger.slots)
		return false;

	id_map_foreach(slot, map)
		*probe(&larger, slot->id) = *slot;
	free(map->slots);
	*map = larger;
	return true;
}

bool id_map_put(struct id_map *map, uint64_t id, void *value)
{
	assert(value);
	if (!id_map_get(map, id)) {
		if (map->n_used >= map->n_slots / 2 && !grow(map))
			return false;
		map->n_used++;
	}
	*probe(map, id) = (struct id_map_slot){ .id = id, .value = value };
	return true;
}

void *id_map_remove(struct id_map *map, uint64_t id)
{
	void *value = id_map_get(map, id);
	if (!value)
		return NULL;

	/* Pull later entries of the run into the hole, unless that would put them before home. */
	size_t mask = map->n_slots - 1, hole = (size_t)(probe(map, id) - map->slots);
	for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
		if (((i - home_of(map, map->slots[i].id)) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].value = NULL;
	map->n_used--;
	return value;
}

struct id_map_slot *id_map_next(const struct id_map *map, struct id_map_slot *after)
{
	for (size_t i = after ? (size_t)(after - map->slots) + 1 : 0; i < map->n_slots; i++)
		if (map->slots[i].value)
			return &map->slots[i];
	return NULL;
}
