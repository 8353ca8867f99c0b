/* One session's array of record rings, from the daemon's side. For the control thread. */
#pragma once

#include "common/base/cpu_set.h"
#include "daemon/bpf/record_ring.h"
#include "daemon/bpf/sched_object.h"

struct ring_map {
	int fd, bell_fd;
	uint8_t *blocks;
	size_t size_bytes;
	bool is_usual; /* of the size that sched_object_usual_ring() gives */
	unsigned n_cpus; /* one more than the highest that is possible */

	/* While the programs have it. */
	struct sched_object *object;
	unsigned slot;
};

#define RING_MAP_INIT ((struct ring_map){ .fd = -1, .bell_fd = -1 })

struct ring_sizes {
	unsigned n_cpus;
	uint32_t n_blocks[CPUS_MAX]; /* of each CPU's ring */
};

uint64_t ring_sizes_bytes(const struct ring_sizes *sizes);

/* The size of an earlier daemon's array, or 0 if the descriptor is none. */
uint32_t ring_map_count_blocks(int fd);

/* It records nothing until it is connected, and ring_map_set_kinds() says what. */
_must_check_ int ring_map_create(struct ring_map *map, const struct ring_sizes *sizes,
				 uint32_t usual_blocks, struct error *err);
/* Takes the descriptor of an earlier daemon's array, whose programs go on writing for now. */
_must_check_ int ring_map_adopt(struct ring_map *map, int fd, unsigned n_cpus, struct error *err);
/* Has the object's programs write to it, in place of any earlier ones. It waits for RCU. */
_must_check_ int ring_map_connect(struct ring_map *map, struct sched_object *object, unsigned slot,
				  struct error *err);
/* Takes it from the programs, unless the object has been handed over. */
void ring_map_deinit(struct ring_map *map);

static inline struct record_head *ring_map_head(const struct ring_map *map, unsigned cpu)
{
	return (void *)(map->blocks + (size_t)cpu * RECORD_BLOCK_BYTES);
}

/* `kinds` is a mask. The CPUs outside the set record nothing. */
void ring_map_set_kinds(struct ring_map *map, const struct cpu_set *cpus, unsigned kinds);
