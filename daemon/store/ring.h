/*
 * A session's sealed chunks, oldest first. Every source seals at each tick, so dropping from the
 * front evicts by time across CPUs. A reader pins the stretch that it has yet to read: eviction
 * goes on past it, and only the memory of that stretch waits.
 *
 * For the control thread, except that a reader's thread reads the log and advances its pin.
 */
#pragma once

#include <stdatomic.h>

#include "common/chunk/chunk.h"
#include "daemon/store/memlog.h"

struct ring_pin {
	_Atomic uint64_t at;
	uint64_t end;
	struct ring_pin *next;
};

struct ring {
	struct memlog log; /* from log.tail_ns on, nothing is missing */
	struct ring_pin *pins;
	unsigned n_refs;
	uint64_t released_at; /* the tail when memory was last given back */

	/* For ring_keep_mapped(): these offsets are mapped, and touched up to `touched`. */
	char *mapping;
	uint64_t mapped_from, mapped_to, touched;
};

_must_check_ int ring_new(struct ring **ret, struct error *err);
_must_check_ int ring_adopt(int fd, struct ring **ret, struct error *err);
void ring_unref(struct ring *ring);

static inline uint64_t ring_used_bytes(const struct ring *ring)
{
	return ring->log.end - ring->log.tail;
}

_must_check_ int ring_append(struct ring *ring, const struct chunk *chunk, struct error *err);

/*
 * Drops the oldest chunks, but none at or after the offset `stop`, until at most `keep_bytes`
 * remain. Returns how many events they held.
 */
uint64_t ring_evict(struct ring *ring, uint64_t keep_bytes, uint64_t stop);

/*
 * Maps and touches what the ring has gained, which keeps it out of swap in a process whose memory
 * is locked. No limit on the cgroup could: a restart leaves the pages charged to a dead one.
 */
void ring_keep_mapped(struct ring *ring);

/* A pin holds a reference to the ring. */
void ring_pin(struct ring *ring, struct ring_pin *pin, uint64_t from, uint64_t end);
void ring_unpin(struct ring *ring, struct ring_pin *pin);
/* The evicted bytes that only this pin still wants. */
uint64_t ring_overhang_bytes(const struct ring *ring, const struct ring_pin *pin);
