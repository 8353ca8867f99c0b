#include "daemon/session/chunk_queue.h"

#include <sys/eventfd.h>

#define WAKE_BYTES (1 * MIB)

static void add_to_gap(struct gap *gap, const struct chunk_info *info)
{
	if (gap->reason == GAP_NONE)
		*gap = (struct gap){ .reason = GAP_DROPPED, .from_ns = info->start_ns };
	gap->from_ns = MIN(gap->from_ns, info->start_ns);
	gap->to_ns = MAX(gap->to_ns, info->end_ns);
	gap->n_lost += info->n_events + info->gap.n_lost;
}

static void put(struct chunk_sink *sink, struct chunk *chunk)
{
	struct inbox *inbox = container_of(sink, struct inbox, sink);
	uint64_t bytes = sizeof(*chunk) + chunk->size + chunk->n_notes * sizeof(*chunk->notes);

	pthread_mutex_lock(&inbox->lock);
	bool wake = inbox->size_bytes < WAKE_BYTES && inbox->size_bytes + bytes >= WAKE_BYTES;
	if (inbox->size_bytes + bytes > INBOX_MAX_BYTES) {
		add_to_gap(&inbox->dropped, &chunk->info);
	} else {
		inbox->size_bytes += bytes;
		chunk->next = NULL;
		*inbox->last = chunk;
		inbox->last = &take_ptr(chunk)->next;
	}
	pthread_mutex_unlock(&inbox->lock);

	chunk_free(chunk);
	if (wake)
		eventfd_write(inbox->wake_fd, 1);
}

int inbox_init(struct inbox *inbox, sd_event *loop, sd_event_io_handler_t handler, void *userdata,
	       struct error *err)
{
	*inbox = (struct inbox){
		.sink.put = put,
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.last = &inbox->first,
	};
	int r = inbox->wake_fd < 0 ? -errno
				   : sd_event_add_io(loop, &inbox->wake, inbox->wake_fd,
						     EPOLLIN | EPOLLET, handler, userdata);
	return r < 0 ? error_set(err, r, "setting up the session's queue") : 0;
}

void inbox_deinit(struct inbox *inbox)
{
	if (!inbox->sink.put)
		return;
	for (struct chunk *chunk = inbox->first, *next; chunk; chunk = next) {
		next = chunk->next;
		chunk_free(chunk);
	}
	sd_event_source_disable_unref(inbox->wake);
	closep(&inbox->wake_fd);
	pthread_mutex_destroy(&inbox->lock);
}

struct chunk *inbox_take(struct inbox *inbox)
{
	pthread_mutex_lock(&inbox->lock);
	if (inbox->dropped.reason != GAP_NONE &&
	    chunk_new_gap(CHUNK_FTRACE, CHUNK_NO_CPU, &inbox->dropped, inbox->last, NULL) == 0)
		inbox->dropped.reason = GAP_NONE;

	struct chunk *chunks = take_ptr(inbox->first);
	inbox->last = &inbox->first;
	inbox->size_bytes = 0;
	pthread_mutex_unlock(&inbox->lock);
	return chunks;
}

void inbox_drop(struct inbox *inbox, const struct chunk_info *info)
{
	pthread_mutex_lock(&inbox->lock);
	add_to_gap(&inbox->dropped, info);
	pthread_mutex_unlock(&inbox->lock);
}
