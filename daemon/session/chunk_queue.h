/* Where a session's sources leave chunks, from any thread, until the control thread takes them. */
#pragma once

#include <pthread.h>
#include <systemd/sd-event.h>

#include "common/chunk/chunk.h"

/* Reached only if the control thread is held up for seconds. Later chunks become one gap. */
#define INBOX_MAX_BYTES (64 * MIB)

struct inbox {
	struct chunk_sink sink;
	int wake_fd;
	sd_event_source *wake;

	pthread_mutex_t lock;
	struct chunk *first, **last;
	uint64_t size_bytes;
	struct gap dropped;
};

/* `handler` is called when enough has gathered to be worth taking before the next tick. */
_must_check_ int inbox_init(struct inbox *inbox, sd_event *loop, sd_event_io_handler_t handler,
			    void *userdata, struct error *err);
void inbox_deinit(struct inbox *inbox);

/* All chunks, oldest first, linked by `next`. */
struct chunk *inbox_take(struct inbox *inbox);

/* Counts a chunk that could not be kept into the gap that the next inbox_take() reports. */
void inbox_drop(struct inbox *inbox, const struct chunk_info *info);
