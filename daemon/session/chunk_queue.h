/* Where a session's sources leave chunks, from any thread, until the control thread takes them. */
#pragma once

#include <pthread.h>
#include <systemd/sd-event.h>

#include "common/chunk/chunk.h"

/* Reached only if the control thread is held up for seconds. Later chunks become a gap of their
 * kind. */
#define CHUNK_QUEUE_MAX_BYTES (64 * MIB)

struct chunk_queue {
	struct chunk_sink sink;
	int wake_fd;
	sd_event_source *wake;

	pthread_mutex_t lock;
	struct chunk *first, **last;
	uint64_t size_bytes;
	struct gap dropped[N_CHUNK_KINDS];
};

/* `handler` is called when enough has gathered to be worth taking before the next tick. */
_must_check_ int chunk_queue_init(struct chunk_queue *queue, sd_event *loop,
				  sd_event_io_handler_t handler, void *userdata, struct error *err);
void chunk_queue_deinit(struct chunk_queue *queue);

/* All chunks, oldest first, linked by `next`. */
struct chunk *chunk_queue_take(struct chunk_queue *queue);

/* Counts a chunk that could not be kept into the gap that the next chunk_queue_take() reports. */
void chunk_queue_drop(struct chunk_queue *queue, const struct chunk_info *info);
