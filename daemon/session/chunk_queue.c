#include "daemon/session/chunk_queue.h"

#include <sys/eventfd.h>

#define WAKE_BYTES (1 * MIB)

static void add_to_gap(struct chunk_queue *queue, const struct chunk_info *info)
{
	/* Without their tasks and types, it is the events that cannot be trusted. */
	struct gap *gap = &queue->dropped[info->kind == CHUNK_META ? CHUNK_FTRACE : info->kind];
	if (gap->reason == GAP_NONE)
		*gap = (struct gap){ .reason = GAP_DROPPED, .from_ns = info->start_ns };
	gap->from_ns = MIN(gap->from_ns, info->start_ns);
	gap->to_ns = MAX(gap->to_ns, info->end_ns);
	gap->n_lost += info->n_events + info->gap.n_lost;
}

static void put(struct chunk_sink *sink, struct chunk *chunk)
{
	struct chunk_queue *queue = container_of(sink, struct chunk_queue, sink);
	uint64_t bytes = sizeof(*chunk) + chunk->size + chunk->n_notes * sizeof(*chunk->notes);

	pthread_mutex_lock(&queue->lock);
	bool wake = queue->size_bytes < WAKE_BYTES && queue->size_bytes + bytes >= WAKE_BYTES;
	if (queue->size_bytes + bytes > CHUNK_QUEUE_MAX_BYTES) {
		add_to_gap(queue, &chunk->info);
	} else {
		queue->size_bytes += bytes;
		chunk->next = NULL;
		*queue->last = chunk;
		queue->last = &take_ptr(chunk)->next;
	}
	pthread_mutex_unlock(&queue->lock);

	chunk_free(chunk);
	if (wake)
		eventfd_write(queue->wake_fd, 1);
}

int chunk_queue_init(struct chunk_queue *queue, sd_event *loop, sd_event_io_handler_t handler,
		     void *userdata, struct error *err)
{
	*queue = (struct chunk_queue){
		.sink.put = put,
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.last = &queue->first,
	};
	int r = queue->wake_fd < 0 ? -errno
				   : sd_event_add_io(loop, &queue->wake, queue->wake_fd,
						     EPOLLIN | EPOLLET, handler, userdata);
	return r < 0 ? error_set(err, r, "setting up the session's queue") : 0;
}

void chunk_queue_deinit(struct chunk_queue *queue)
{
	if (!queue->sink.put)
		return;
	for (struct chunk *chunk = queue->first, *next; chunk; chunk = next) {
		next = chunk->next;
		chunk_free(chunk);
	}
	sd_event_source_disable_unref(queue->wake);
	closep(&queue->wake_fd);
	pthread_mutex_destroy(&queue->lock);
}

struct chunk *chunk_queue_take(struct chunk_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	for (enum chunk_kind kind = 0; kind < N_CHUNK_KINDS; kind++) {
		struct gap *gap = &queue->dropped[kind];
		if (gap->reason == GAP_NONE ||
		    chunk_new_gap(kind, CHUNK_NO_CPU, gap, queue->last, NULL) < 0)
			continue;
		gap->reason = GAP_NONE;
		queue->last = &(*queue->last)->next;
	}

	struct chunk *chunks = take_ptr(queue->first);
	queue->last = &queue->first;
	queue->size_bytes = 0;
	pthread_mutex_unlock(&queue->lock);
	return chunks;
}

void chunk_queue_drop(struct chunk_queue *queue, const struct chunk_info *info)
{
	pthread_mutex_lock(&queue->lock);
	add_to_gap(queue, info);
	pthread_mutex_unlock(&queue->lock);
}
