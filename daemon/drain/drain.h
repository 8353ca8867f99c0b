/*
 * The drain threads. Each owns a group of CPUs and one io_uring, or an epoll set where io_uring is
 * forbidden or too old. A source is one CPU's kernel buffer; its callbacks run on the thread that
 * owns that CPU, and must not read /proc or wait for a disk or a client.
 *
 * Only the control thread calls these functions. Each returns once the drain threads have done
 * what it asks, so what their callbacks wrote may then be read without a lock.
 */
#pragma once

#include "common/base/cpu_set.h"
#include "common/chunk/chunk.h"

/* The most that one request reads, and so the largest sub-buffer. It fits in a core's L2 cache. */
#define DRAIN_BUFFER_BYTES (256 * KIB)

struct drain;
struct drain_source;

struct drain_source_ops {
	/*
	 * For a pipe: whole pages that the thread has read. Returns the time of the latest record.
	 * NULL for a source that is mapped instead.
	 */
	uint64_t (*consume)(struct drain_source *source, struct chunk_codec *codec,
			    const uint8_t *pages, size_t size);
	/*
	 * For a mapped source: the descriptor is readable, or a flush comes. Copy everything out.
	 */
	void (*collect)(struct drain_source *source);
	/* Optional, for a pipe that is hurried or flushed: it has been read up to this time. */
	void (*caught_up)(struct drain_source *source, struct chunk_codec *codec,
			  uint64_t until_ns);
	/* Optional. All that was written before the flush began has been handed over. */
	void (*flush)(struct drain_source *source, struct chunk_codec *codec);
};

/* Embed it, zeroed, in the source's own state. */
struct drain_source {
	const struct drain_source_ops *ops;
	const void *group; /* sources are flushed and removed by group */
	int fd; /* non-blocking; the source keeps owning it */
	unsigned cpu;
	size_t page_bytes; /* of a pipe */
	size_t watermark_pages; /* of a pipe: so many full pages wait when it polls readable */
	struct drain_source
		*hurries; /* a pipe of this CPU, to be read to its end when this one fires */

	/* The drain's own. */
	struct drain_source *next;
	uint64_t rest_until_ns;
	size_t wanted_pages;
	bool armed, ready, hung_up, is_hurried;
	int error; /* the last read's negative errno, or 0 */
};

struct drain_setup {
	struct cpu_set cpus; /* those online; one that comes later joins some thread */
	bool use_io_uring;
};

_must_check_ int drain_new(const struct drain_setup *setup, struct drain **ret, struct error *err);
void drain_free(struct drain *drain);

/* "io_uring" or "epoll" */
const char *drain_method(const struct drain *drain);
unsigned drain_n_threads(const struct drain *drain);
int32_t drain_thread_id(const struct drain *drain, unsigned index);

/* Adds a list of sources, linked by `next`, all in one step. */
void drain_add(struct drain *drain, struct drain_source *sources);
/* Reads every source of the group up to now, then calls its `flush`. */
void drain_flush(struct drain *drain, const void *group);
/* Flushes and removes in one step, so that nothing is read after the flush. */
void drain_finish(struct drain *drain, const void *group);
/* Forgets the group's sources without reading them. Their descriptors may then be closed. */
void drain_remove(struct drain *drain, const void *group);
