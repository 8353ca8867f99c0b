#include "daemon/store/ring.h"

#include <sys/mman.h>

#define RELEASE_STEP_BYTES (64 * KIB)
#define MAP_STEP_BYTES (2 * MIB)
/* No page is smaller. */
#define TOUCH_STEP_BYTES (4 * KIB)

/* A new ring if `fd` is negative. */
int ring_adopt(int fd, struct ring **ret, struct error *err)
{
	struct ring *ring = calloc(1, sizeof(*ring));
	if (!ring)
		return error_no_memory(err);

	ring->n_refs = 1;
	int r = fd < 0 ? memlog_init(&ring->log, "tracedd-ring", err)
		       : memlog_adopt(&ring->log, fd, err);
	if (r < 0) {
		ring_unref(ring);
		return r;
	}
	*ret = ring;
	return 0;
}

int ring_new(struct ring **ret, struct error *err)
{
	return ring_adopt(-1, ret, err);
}

void ring_unref(struct ring *ring)
{
	if (!ring || --ring->n_refs > 0)
		return;
	if (ring->mapping)
		munmap(ring->mapping, ring->mapped_to - ring->mapped_from);
	memlog_deinit(&ring->log);
	free(ring);
}

int ring_append(struct ring *ring, const struct chunk *chunk, struct error *err)
{
	const struct chunk_info *info = &chunk->info;
	struct memlog_label label = { info->start_ns, info->end_ns, info->n_events };
	return memlog_append(&ring->log, label, chunk->bytes, chunk->size, err);
}

/* Frees everything behind the tail that lies in no pin. */
static void release(struct ring *ring)
{
	ring->released_at = ring->log.tail;
	for (uint64_t from = MEMLOG_FIRST_OFFSET; from < ring->log.tail;) {
		uint64_t to = ring->log.tail, resume = to;
		for (struct ring_pin *pin = ring->pins; pin; pin = pin->next) {
			uint64_t at = atomic_load(&pin->at);
			if (pin->end > from && at < to) {
				to = at;
				resume = pin->end;
			}
		}
		memlog_release(&ring->log, from, to);
		from = resume;
	}
}

uint64_t ring_evict(struct ring *ring, uint64_t keep_bytes, uint64_t stop)
{
	struct memlog *log = &ring->log;
	uint64_t n_events = 0, old_tail = log->tail;
	struct memlog_entry entry;
	while (ring_used_bytes(ring) > keep_bytes && log->tail < stop &&
	       memlog_peek(log, log->tail, &entry, NULL) == 0) {
		n_events += entry.label.n_events;
		log->tail = entry.next_offset;
		log->tail_ns = MAX(log->tail_ns, entry.label.end_ns + 1);
	}

	if (log->tail != old_tail)
		memlog_commit(log);
	if (log->tail - ring->released_at >= RELEASE_STEP_BYTES)
		release(ring);
	return n_events;
}

/* The mapping slides along the log: it grows at its end, and then loses what lies behind the tail.
 */
static bool slide_mapping(struct ring *ring)
{
	uint64_t from = ring->log.tail / MAP_STEP_BYTES * MAP_STEP_BYTES;
	uint64_t to = (ring->log.end / MAP_STEP_BYTES + 1) * MAP_STEP_BYTES;
	char *mapping = ring->mapping ? mremap(ring->mapping, ring->mapped_to - ring->mapped_from,
					       to - ring->mapped_from, MREMAP_MAYMOVE)
				      : mmap(NULL, to - from, PROT_READ, MAP_SHARED, ring->log.fd,
					     (off_t)from);
	if (mapping == MAP_FAILED)
		return false;
	uint64_t behind_bytes = ring->mapping ? from - ring->mapped_from : 0;
	if (behind_bytes > 0)
		munmap(mapping, behind_bytes);
	ring->mapping = mapping + behind_bytes;
	ring->mapped_from = from;
	ring->mapped_to = to;
	return true;
}

void ring_keep_mapped(struct ring *ring)
{
	if (ring->log.end > ring->mapped_to && !slide_mapping(ring))
		return;
	/* A page behind the tail is a hole, which a touch would fill. */
	uint64_t at = MAX(ring->touched, ring->log.tail);
	for (; at < ring->log.end; at = (at / TOUCH_STEP_BYTES + 1) * TOUCH_STEP_BYTES)
		(void)*(volatile char *)(ring->mapping + (at - ring->mapped_from));
	ring->touched = at;
}

void ring_pin(struct ring *ring, struct ring_pin *pin, uint64_t from, uint64_t end)
{
	atomic_store(&pin->at, from);
	pin->end = end;
	pin->next = ring->pins;
	ring->pins = pin;
	ring->n_refs++;
}

void ring_unpin(struct ring *ring, struct ring_pin *pin)
{
	struct ring_pin **link = &ring->pins;
	while (*link != pin)
		link = &(*link)->next;
	*link = pin->next;
	release(ring);
	ring_unref(ring);
}

uint64_t ring_overhang_bytes(const struct ring *ring, const struct ring_pin *pin)
{
	uint64_t evicted_to = MIN(ring->log.tail, pin->end), at = atomic_load(&pin->at);
	return evicted_to > at ? evicted_to - at : 0;
}
