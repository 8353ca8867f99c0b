/*
 * Puts the events and gaps of overlapping chunks in time order. Equal times go by the order in
 * which the chunks were added. A chunk is let go of once its last event has been taken.
 */
#pragma once

#include "common/chunk/chunk.h"
#include "common/ftrace/event_cursor.h"

/* Far more than overlap in any recording, which has one or two a CPU. */
#define EVENT_QUEUE_CHUNKS_MAX 16384
#define EVENT_QUEUE_MAX_BYTES (2 * GIB)

/* Valid until the next call. */
struct stream_item {
	const struct event *event; /* or NULL for a gap, which comes at its from_ns */
	const struct chunk_info *chunk; /* the gap is chunk->gap, of chunk->kind and chunk->cpu */
	uint64_t order; /* how many chunks were added before that one */
};

struct event_queue;
struct event_queue *event_queue_new(const struct catalog *catalog);
void event_queue_free(struct event_queue *queue);
DEFINE_CLEANUP(struct event_queue *, event_queue_free);

/* Takes the content of `packets`: an FTRACE chunk's, or none to queue only a gap. */
_must_check_ int event_queue_add(struct event_queue *queue, const struct chunk_info *info,
				 struct buffer *packets, struct error *err);

/*
 * 1 with the earliest item if that is before `before_ns`, else 0. A chunk that does not decode
 * gives -EBADMSG and only `order`; its rest then comes as a gap.
 */
_must_check_ int event_queue_next(struct event_queue *queue, uint64_t before_ns,
				  struct stream_item *ret, struct error *err);
