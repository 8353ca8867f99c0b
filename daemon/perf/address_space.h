/*
 * The executable part of a process's memory at one moment. A change copies it if anybody else
 * holds it, so a forked child, and a sample that waits for the unwinder, keep the version of their
 * own time. NULL is the empty one. For the stack thread.
 */
#pragma once

#include "daemon/perf/mapping.h"

#define SPACE_REGIONS_MAX 8192

struct region {
	uint64_t start, end;
	struct mapping *mapping;
};

struct address_space {
	unsigned n_references;
	size_t n_regions;
	struct region regions[]; /* by address */
};

struct address_space *address_space_ref(struct address_space *space);
void address_space_unref(struct address_space *space);

static inline size_t address_space_size(const struct address_space *space)
{
	return space ? space->n_regions : 0;
}

/* One holder's share of its memory, and of its mappings'. */
size_t address_space_share_bytes(const struct address_space *space);

/*
 * Replaces whatever was in the range with `mapping`, or with nothing if that is NULL or there is no
 * room for it. Short of memory, it forgets everything rather than keep what is no longer true.
 */
void address_space_map(struct address_space **space, uint64_t start, uint64_t end,
		       struct mapping *mapping);

struct mapping *address_space_find(const struct address_space *space, uint64_t address);
