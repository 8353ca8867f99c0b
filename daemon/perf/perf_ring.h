/*
 * One CPU's perf ring, into which any number of events write. A drain thread copies records out
 * when the kernel's watermark wakes it, and the stack thread takes those and whatever has come
 * since. Neither drops anything: when both are full, the kernel does, and counts it.
 */
#pragma once

#include <linux/perf_event.h>

#include "daemon/drain/drain.h"

/* What a ring comes to with its copies, in multiples of its size. */
#define PERF_RING_COST 4

struct perf_ring;

/* `size_bytes` is a power of two. `is_for_cpu`: only events of the whole CPU will write to it. */
_must_check_ int perf_ring_new(unsigned cpu, bool is_for_cpu, size_t size_bytes,
			       size_t record_max_bytes, struct perf_ring **ret, struct error *err);
/* Over memory that the caller keeps, laid out as the kernel's, and without a descriptor. */
struct perf_ring *perf_ring_new_over(struct perf_event_mmap_page *page, size_t record_max_bytes);
void perf_ring_free(struct perf_ring *ring);
DEFINE_CLEANUP(struct perf_ring *, perf_ring_free);

/* Its `fd` is the one for PERF_EVENT_IOC_SET_OUTPUT. */
struct drain_source *perf_ring_source(struct perf_ring *ring);

/* Appends whole records to `out`, unless that holds a ringful already. False if any are left. */
bool perf_ring_take(struct perf_ring *ring, struct buffer *out);
