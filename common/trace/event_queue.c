#include "common/trace/event_queue.h"

struct queued_chunk {
	uint64_t ts_ns, order;
	const struct event *event; /* NULL while its gap is next */
	bool taken; /* what stood at ts_ns has been given out */
	struct chunk_info info;
	struct buffer packets;
	struct event_cursor *cursor;
};

struct event_queue {
	const struct catalog *catalog;
	struct queued_chunk **heap;
	size_t n_chunks, capacity;
	uint64_t n_added, size_bytes;
};

static void queued_chunk_free(struct queued_chunk *chunk)
{
	event_cursor_free(chunk->cursor);
	buffer_deinit(&chunk->packets);
	free(chunk);
}
DEFINE_CLEANUP(struct queued_chunk *, queued_chunk_free);

struct event_queue *event_queue_new(const struct catalog *catalog)
{
	struct event_queue *queue = calloc(1, sizeof(*queue));
	if (queue)
		queue->catalog = catalog;
	return queue;
}

void event_queue_free(struct event_queue *queue)
{
	if (!queue)
		return;
	for (size_t i = 0; i < queue->n_chunks; i++)
		queued_chunk_free(queue->heap[i]);
	free(queue->heap);
	free(queue);
}

static bool precedes(const struct queued_chunk *a, const struct queued_chunk *b)
{
	return a->ts_ns != b->ts_ns ? a->ts_ns < b->ts_ns : a->order < b->order;
}

static void heap_push(struct event_queue *queue, struct queued_chunk *chunk)
{
	size_t at = queue->n_chunks++;
	for (; at > 0 && precedes(chunk, queue->heap[(at - 1) / 2]); at = (at - 1) / 2)
		queue->heap[at] = queue->heap[(at - 1) / 2];
	queue->heap[at] = chunk;
}

static void heap_replace_first(struct event_queue *queue, struct queued_chunk *chunk)
{
	size_t at = 0;
	for (size_t child = 1; child < queue->n_chunks; at = child, child = 2 * at + 1) {
		if (child + 1 < queue->n_chunks &&
		    precedes(queue->heap[child + 1], queue->heap[child]))
			child++;
		if (!precedes(queue->heap[child], chunk))
			break;
		queue->heap[at] = queue->heap[child];
	}
	queue->heap[at] = chunk;
}

int event_queue_add(struct event_queue *queue, const struct chunk_info *info,
		    struct buffer *packets, struct error *err)
{
	if (queue->n_chunks == EVENT_QUEUE_CHUNKS_MAX ||
	    queue->size_bytes + packets->size > EVENT_QUEUE_MAX_BYTES)
		return error_say(err, -EFBIG,
				 "more than %d chunks, or 2 GiB of them, cover the same moment",
				 EVENT_QUEUE_CHUNKS_MAX);

	_cleanup_(queued_chunk_freep) struct queued_chunk *chunk = calloc(1, sizeof(*chunk));
	if (!chunk || !array_reserve(queue->heap, queue->capacity, queue->n_chunks + 1))
		return error_no_memory(err);
	chunk->info = *info;
	chunk->order = queue->n_added++;
	chunk->taken = info->gap.reason == GAP_NONE;
	chunk->ts_ns = chunk->taken ? info->start_ns : info->gap.from_ns;

	if (packets->size) {
		chunk->cursor = event_cursor_new(queue->catalog);
		if (!chunk->cursor)
			return error_no_memory(err);
		chunk->packets = *packets;
		*packets = (struct buffer){ 0 };
		event_cursor_start(chunk->cursor,
				   reader_over(chunk->packets.data, chunk->packets.size));
	}
	queue->size_bytes += chunk->packets.size;
	heap_push(queue, take_ptr(chunk));
	return 0;
}

static int advance_first(struct event_queue *queue, struct error *err)
{
	struct queued_chunk *chunk = queue->heap[0];
	int r = chunk->cursor ? event_cursor_next(chunk->cursor, &chunk->event, err) : 0;
	chunk->taken = false;
	if (r > 0) {
		chunk->ts_ns = chunk->event->ts_ns;
		heap_replace_first(queue, chunk);
	} else if (r == 0) {
		queue->n_chunks--;
		heap_replace_first(queue, queue->heap[queue->n_chunks]);
		queue->size_bytes -= chunk->packets.size;
		queued_chunk_free(chunk);
	} else {
		event_cursor_free(take_ptr(chunk->cursor));
		chunk->event = NULL;
		chunk->info.gap = (struct gap){ .reason = GAP_DAMAGED,
						.from_ns = chunk->ts_ns,
						.to_ns = MAX(chunk->ts_ns, chunk->info.end_ns) };
	}
	return r;
}

int event_queue_next(struct event_queue *queue, uint64_t before_ns, struct stream_item *ret,
		     struct error *err)
{
	while (queue->n_chunks > 0 && queue->heap[0]->taken) {
		ret->order = queue->heap[0]->order;
		int r = advance_first(queue, err);
		if (r < 0)
			return r;
	}
	if (queue->n_chunks == 0 || queue->heap[0]->ts_ns >= before_ns)
		return 0;

	struct queued_chunk *first = queue->heap[0];
	first->taken = true;
	*ret = (struct stream_item){ first->event, &first->info, first->order };
	return 1;
}
