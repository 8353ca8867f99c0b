#include "daemon/perf/perf_ring.h"

#include <pthread.h>
#include <sys/mman.h>

#include "common/base/clock.h"
#include "common/perf/perf_record.h"
#include "daemon/perf/sample_event.h"

struct perf_ring {
	struct drain_source source;
	struct perf_event_mmap_page *page;
	size_t mapped_bytes, record_max_bytes;

	pthread_mutex_t lock; /* of the ring's tail, and of `staged` */
	struct buffer staged;
};

static void copy_out(struct perf_ring *ring, struct buffer *out)
{
	struct perf_event_mmap_page *page = ring->page;
	const uint8_t *data = (const uint8_t *)page + page->data_offset;
	/* Pairs with the kernel's barrier between writing records and moving the head. */
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;
	size_t size = MIN(head - tail, page->data_size);
	if (size == 0)
		return;
	uint8_t *room = buffer_reserve(out, size + sizeof(struct ring_full_record));
	if (!room) {
		out->failed = false;
		return;
	}

	size_t start = tail & (page->data_size - 1), first = MIN(size, page->data_size - start);
	memcpy(mempcpy(room, data + start, first), data, size - first);
	out->size += size;
	/* Only now may the kernel overwrite them. */
	__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);

	/* The kernel reports a loss only before its next record, which may never come. */
	uint64_t last_head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	if (last_head - tail + ring->record_max_bytes >= page->data_size) {
		struct ring_full_record full = {
			.header = { .type = RECORD_RING_FULL, .size = sizeof(full) },
			.time_ns = clock_monotonic_ns(),
		};
		buffer_put(out, &full, sizeof(full));
	}
}

static void collect(struct drain_source *source)
{
	struct perf_ring *ring = container_of(source, struct perf_ring, source);
	/* If the stack thread holds the lock, it is emptying the ring itself. */
	if (pthread_mutex_trylock(&ring->lock) != 0)
		return;
	if (ring->staged.size < ring->page->data_size)
		copy_out(ring, &ring->staged);
	pthread_mutex_unlock(&ring->lock);
}

static const struct drain_source_ops ring_ops = { .collect = collect };

struct perf_ring *perf_ring_new_over(struct perf_event_mmap_page *page, size_t record_max_bytes)
{
	struct perf_ring *ring = malloc(sizeof(*ring));
	if (ring)
		*ring = (struct perf_ring){
			.source = { .ops = &ring_ops, .fd = -1 },
			.page = page,
			.record_max_bytes = record_max_bytes,
			.lock = PTHREAD_MUTEX_INITIALIZER,
		};
	return ring;
}

int perf_ring_new(unsigned cpu, bool is_for_cpu, size_t size_bytes, size_t record_max_bytes,
		  struct perf_ring **ret, struct error *err)
{
	size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	size_bytes = MAX(size_bytes, page_bytes);

	/*
	 * The ring belongs to an idle event. So it outlives the tasks and cgroups that are sampled,
	 * and its CPU going offline. That event is on our own thread only where others are on tasks
	 * anyway: a single such event makes the kernel call perf at every context switch.
	 */
	struct perf_event_attr attributes =
		perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	attributes.watermark = true;
	attributes.wakeup_watermark = (uint32_t)size_bytes / 4;
	_cleanup_close_ int fd = perf_open(&attributes, is_for_cpu ? -1 : 0, cpu, 0);
	if (fd < 0)
		return perf_explain(fd, "a perf ring", cpu, err);

	size_t mapped_bytes = page_bytes + size_bytes;
	void *page = mmap(NULL, mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		int r = error_set(err, -errno, "mapping the perf ring of CPU %u", cpu);
		return r == -EPERM ? error_cure(err, r, "it takes CAP_IPC_LOCK") : r;
	}
	struct perf_ring *ring = perf_ring_new_over(page, record_max_bytes);
	if (!ring) {
		munmap(page, mapped_bytes);
		return error_no_memory(err);
	}
	ring->mapped_bytes = mapped_bytes;
	ring->source.fd = take_fd(fd);
	ring->source.cpu = cpu;
	*ret = ring;
	return 0;
}

void perf_ring_free(struct perf_ring *ring)
{
	if (!ring)
		return;
	if (ring->mapped_bytes)
		munmap(ring->page, ring->mapped_bytes);
	closep(&ring->source.fd);
	buffer_deinit(&ring->staged);
	free(ring);
}

struct drain_source *perf_ring_source(struct perf_ring *ring)
{
	return &ring->source;
}

bool perf_ring_take(struct perf_ring *ring, struct buffer *out)
{
	if (out->size >= ring->page->data_size)
		return false;

	pthread_mutex_lock(&ring->lock);
	if (out->size == 0 && ring->staged.size > 0) {
		struct buffer empty = *out;
		*out = ring->staged;
		ring->staged = empty;
	}
	bool has_room = ring->staged.size == 0 || buffer_reserve(out, ring->staged.size);
	if (has_room) {
		buffer_put(out, ring->staged.data, ring->staged.size);
		buffer_clear(&ring->staged);
		copy_out(ring, out);
	}
	pthread_mutex_unlock(&ring->lock);
	out->failed = false;
	return has_room;
}
