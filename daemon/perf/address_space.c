#include "daemon/perf/address_space.h"

#include "common/base/search.h"

struct address_space *address_space_ref(struct address_space *space)
{
	if (space)
		space->n_references++;
	return space;
}

void address_space_unref(struct address_space *space)
{
	if (!space || --space->n_references > 0)
		return;
	for (size_t i = 0; i < space->n_regions; i++)
		mapping_unref(space->regions[i].mapping);
	free(space);
}

size_t address_space_share_bytes(const struct address_space *space)
{
	size_t size = 0;
	for (size_t i = 0; i < address_space_size(space); i++) {
		const struct mapping *mapping = space->regions[i].mapping;
		size += sizeof(struct region) +
			(sizeof(*mapping) + strlen(mapping->path)) / mapping->n_references;
	}
	return space ? size / space->n_references : 0;
}

/* The first region that ends after the address. */
static size_t first_after(const struct address_space *space, uint64_t address)
{
	return count_leading(i, address_space_size(space), space->regions[i].end <= address);
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	size_t i = first_after(space, address);
	return i < address_space_size(space) && space->regions[i].start <= address
		       ? space->regions[i].mapping
		       : NULL;
}

/* Makes it ours alone, with room for `extra` more regions. */
static struct address_space *make_private(struct address_space *space, size_t extra)
{
	size_t n = address_space_size(space);
	size_t size = sizeof(*space) + (n + extra) * sizeof(struct region);
	bool is_ours = space && space->n_references == 1;
	struct address_space *ours = is_ours ? realloc(space, size) : malloc(size);
	if (ours && is_ours)
		return ours;

	if (ours) {
		*ours = (struct address_space){ .n_references = 1, .n_regions = n };
		for (size_t i = 0; i < n; i++) {
			ours->regions[i] = space->regions[i];
			mapping_ref(ours->regions[i].mapping);
		}
	}
	address_space_unref(space);
	return ours;
}

void address_space_map(struct address_space **holder, uint64_t start, uint64_t end,
		       struct mapping *mapping)
{
	struct address_space *space = *holder = make_private(*holder, 2);
	if (!space)
		return;

	size_t first = first_after(space, start), last = first;
	while (last < space->n_regions && space->regions[last].start < end)
		last++;

	/* What stands in for the regions from `first` to before `last`. */
	struct region parts[3];
	size_t n_parts = 0;
	bool has_room = space->n_regions - (last - first) + ARRAY_SIZE(parts) <= SPACE_REGIONS_MAX;
	if (first < last && space->regions[first].start < start) {
		parts[n_parts] = space->regions[first];
		parts[n_parts++].end = start;
	}
	if (mapping && has_room)
		parts[n_parts++] = (struct region){ start, end, mapping };
	if (first < last && space->regions[last - 1].end > end && has_room) {
		parts[n_parts] = space->regions[last - 1];
		parts[n_parts++].start = end;
	}

	for (size_t i = 0; i < n_parts; i++)
		mapping_ref(parts[i].mapping);
	for (size_t i = first; i < last; i++)
		mapping_unref(space->regions[i].mapping);
	memmove(space->regions + first + n_parts, space->regions + last,
		(space->n_regions - last) * sizeof(struct region));
	memcpy(space->regions + first, parts, n_parts * sizeof(struct region));
	space->n_regions = space->n_regions - (last - first) + n_parts;
}
