#include "common/trace/event_stream.h"

struct entry {
	const struct chunk_info *info;
	size_t index; /* in the file; past its chunks for a gap that stands for none */
};

struct event_stream {
	const struct trace_file *file;
	struct time_range range;
	struct chunk_codec *codec;
	struct event_queue *queue;
	struct entry *chunks; /* those that matter, by their start */
	size_t n_chunks, n_queued;
};

static int compare_starts(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	return COMPARE(a->info->start_ns, b->info->start_ns) ?: COMPARE(a->index, b->index);
}

struct event_stream *event_stream_new(const struct trace_file *file, struct time_range range)
{
	_cleanup_(event_stream_freep) struct event_stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return NULL;
	stream->file = file;
	stream->range = range;
	stream->codec = chunk_codec_new();
	stream->queue = event_queue_new(file->catalog);
	stream->chunks = calloc(file->n_chunks + file->n_unlisted + 1, sizeof(*stream->chunks));
	if (!stream->codec || !stream->queue || !stream->chunks)
		return NULL;

	for (size_t i = 0; i < file->n_chunks + file->n_unlisted; i++) {
		const struct chunk_info *info = i < file->n_chunks
							? &file->chunks[i].info
							: &file->unlisted[i - file->n_chunks];
		if ((info->kind == CHUNK_FTRACE || info->gap.reason != GAP_NONE) &&
		    time_range_touches(range, info->start_ns, info->end_ns))
			stream->chunks[stream->n_chunks++] = (struct entry){ info, i };
	}
	qsort(stream->chunks, stream->n_chunks, sizeof(*stream->chunks), compare_starts);
	return take_ptr(stream);
}

void event_stream_free(struct event_stream *stream)
{
	if (!stream)
		return;
	chunk_codec_free(stream->codec);
	event_queue_free(stream->queue);
	free(stream->chunks);
	free(stream);
}

static int queue_next_chunk(struct event_stream *stream, struct error *err)
{
	const struct entry *entry = &stream->chunks[stream->n_queued++];
	struct chunk_info info = *entry->info;
	_cleanup_buffer_ struct buffer packets = { 0 };
	int r = 1;
	if (info.kind == CHUNK_FTRACE && entry->index < stream->file->n_chunks)
		r = trace_file_read(stream->file, entry->index, stream->codec, &packets, err);
	if (r == 0)
		info.gap = chunk_info_as_damage(&info);
	return r < 0 ? r : event_queue_add(stream->queue, &info, &packets, err);
}

static bool item_is_within(const struct stream_item *item, struct time_range range)
{
	if (item->event)
		return time_range_has(range, item->event->ts_ns);
	return time_range_touches(range, item->chunk->gap.from_ns, item->chunk->gap.to_ns);
}

int event_stream_next(struct event_stream *stream, struct stream_item *ret, struct error *err)
{
	for (;;) {
		bool more = stream->n_queued < stream->n_chunks;
		uint64_t before_ns =
			more ? stream->chunks[stream->n_queued].info->start_ns : UINT64_MAX;
		int r = event_queue_next(stream->queue, before_ns, ret, err);
		if (r == -EBADMSG) {
			trace_file_mark_damaged(stream->file, stream->chunks[ret->order].index);
			continue;
		}
		if (r > 0 && item_is_within(ret, stream->range))
			return 1;
		if (r == 0 && !more)
			return 0;
		if (r == 0)
			r = queue_next_chunk(stream, err);
		if (r < 0)
			return r;
	}
}
