#include "client/model/fact_stream.h"

#include "client/base/pool.h"
#include "common/base/search.h"
#include "common/ftrace/bytes.h"

struct cpu_reader {
	struct fact fact;
	const struct cpu_chunks *source;
	size_t next_chunk;
	uint64_t order; /* among equal times: by CPU, and then as in the file */
	bool in_chunk;
	uint64_t floor_ns, ceiling_ns; /* keep times rising, whatever a damaged chunk says */
	struct buffer plain;
	struct event_cursor *cursor;
};

struct fact_stream {
	const struct model *model;
	uint32_t kinds;
	struct time_range range;
	bool *wanted; /* by event type */
	struct chunk_codec *codec;
	struct cpu_reader *readers;
	struct cpu_reader **heap; /* those with a fact; the earliest first */
	size_t n_heap;
	bool top_was_taken;
};

struct fact_stream *fact_stream_new(const struct model *model, uint32_t kinds)
{
	_cleanup_(fact_stream_freep) struct fact_stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return NULL;
	stream->model = model;
	stream->kinds = kinds;
	stream->codec = chunk_codec_new();
	stream->readers = calloc(model->n_sources + 1, sizeof(*stream->readers));
	stream->heap = calloc(model->n_sources + 1, sizeof(*stream->heap));
	size_t n_types = catalog_count(model->file->catalog);
	stream->wanted = calloc(n_types + 1, sizeof(*stream->wanted));
	if (!stream->codec || !stream->readers || !stream->heap || !stream->wanted)
		return NULL;

	for (size_t i = 0; i < n_types; i++)
		stream->wanted[i] = kinds & FACT_BIT(adapter_kind_of(model->adapter, i));

	for (size_t i = 0; i < model->n_sources; i++) {
		stream->readers[i].source = &model->sources[i];
		stream->readers[i].cursor = event_cursor_new(model->file->catalog);
		if (!stream->readers[i].cursor)
			return NULL;
		event_cursor_want(stream->readers[i].cursor, stream->wanted);
	}
	return take_ptr(stream);
}

void fact_stream_free(struct fact_stream *stream)
{
	if (!stream)
		return;
	for (size_t i = 0; stream->readers && i < stream->model->n_sources; i++) {
		buffer_deinit(&stream->readers[i].plain);
		event_cursor_freep(&stream->readers[i].cursor);
	}
	chunk_codec_freep(&stream->codec);
	free(stream->readers);
	free(stream->heap);
	free(stream->wanted);
	free(stream);
}

/* 1 if the CPU has another chunk within the range. */
static int open_next_chunk(struct fact_stream *stream, struct cpu_reader *reader, struct error *err)
{
	if (reader->next_chunk == reader->source->n_chunks)
		return 0;
	const struct event_chunk *chunk = &reader->source->chunks[reader->next_chunk++];
	if (chunk->start_ns >= stream->range.to_ns)
		return 0;

	int r = trace_file_read(stream->model->file, chunk->index, stream->codec, &reader->plain,
				err);
	if (r < 0)
		return r;
	event_cursor_start(reader->cursor, reader_over(reader->plain.data, reader->plain.size));
	reader->floor_ns = chunk->start_ns;
	reader->ceiling_ns = chunk->end_ns;
	reader->order = (uint64_t)chunk->cpu << 32 | chunk->index;
	reader->in_chunk = true;
	return 1;
}

/* 1 if the reader has moved on to another fact. */
static _hot_inline_ int advance(struct fact_stream *stream, struct cpu_reader *reader,
				struct error *err)
{
	for (;;) {
		int r = likely(reader->in_chunk) ? 1 : open_next_chunk(stream, reader, err);
		if (r <= 0)
			return r;

		const struct event *event;
		r = event_cursor_next(reader->cursor, &event, err);
		if (unlikely(r <= 0)) {
			if (r == -EBADMSG)
				trace_file_mark_damaged(
					stream->model->file,
					reader->source->chunks[reader->next_chunk - 1].index);
			else if (r < 0)
				return r;
			reader->in_chunk = false;
			continue;
		}

		uint64_t ts_ns = MIN(MAX(event->ts_ns, reader->floor_ns), reader->ceiling_ns);
		reader->floor_ns = ts_ns;
		if (unlikely(ts_ns >= stream->range.to_ns))
			return 0;
		if (ts_ns >= stream->range.from_ns &&
		    adapter_read(stream->model->adapter, event, stream->kinds, &reader->fact)) {
			reader->fact.ts_ns = ts_ns;
			reader->fact.cpu = reader->source->cpu;
			return 1;
		}
	}
}

static inline bool is_earlier(const struct cpu_reader *a, const struct cpu_reader *b)
{
	return a->fact.ts_ns < b->fact.ts_ns ||
	       (a->fact.ts_ns == b->fact.ts_ns && a->order < b->order);
}

static _hot_inline_ void sift_down(struct fact_stream *stream, size_t at)
{
	struct cpu_reader **heap = stream->heap, *moving = heap[at];
	for (size_t child; (child = 2 * at + 1) < stream->n_heap; at = child) {
		child += child + 1 < stream->n_heap && is_earlier(heap[child + 1], heap[child]);
		if (!is_earlier(heap[child], moving))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moving;
}

static size_t first_chunk_reaching(const struct cpu_chunks *source, uint64_t ts_ns)
{
	return count_leading(i, source->n_chunks, source->chunks[i].end_ns < ts_ns);
}

int fact_stream_start(struct fact_stream *stream, struct time_range range, struct error *err)
{
	stream->range = range;
	stream->n_heap = 0;
	stream->top_was_taken = false;
	for (size_t i = 0; i < stream->model->n_sources; i++) {
		struct cpu_reader *reader = &stream->readers[i];
		reader->next_chunk = first_chunk_reaching(reader->source, range.from_ns);
		reader->in_chunk = false;
		int r = advance(stream, reader, err);
		if (r < 0)
			return r;
		if (r > 0)
			stream->heap[stream->n_heap++] = reader;
	}
	for (size_t i = stream->n_heap / 2; i-- > 0;)
		sift_down(stream, i);
	return 0;
}

int fact_stream_next(struct fact_stream *stream, const struct fact **ret, struct error *err)
{
	/* A reader moves on only now, since its fact's texts lie in its chunk. */
	if (likely(stream->top_was_taken)) {
		int r = advance(stream, stream->heap[0], err);
		if (unlikely(r < 0))
			return r;
		if (unlikely(r == 0))
			stream->heap[0] = stream->heap[--stream->n_heap];
		sift_down(stream, 0);
	}
	stream->top_was_taken = stream->n_heap > 0;
	if (stream->top_was_taken)
		*ret = &stream->heap[0]->fact;
	return stream->top_was_taken;
}

struct slice_jobs {
	const struct model *model;
	const struct slice_work *work;
	const uint64_t *cuts;
	size_t n_slices;

	/* Streams hold the decoded chunks, so there is one for each thread, not for each worker. */
	pthread_mutex_t lock;
	struct fact_stream *idle[POOL_THREADS_MAX];
	size_t n_idle;
};

static int run_slice(void *userdata, void *worker, size_t job, struct error *err)
{
	struct slice_jobs *jobs = userdata;
	pthread_mutex_lock(&jobs->lock);
	struct fact_stream *stream = jobs->n_idle ? jobs->idle[--jobs->n_idle] : NULL;
	pthread_mutex_unlock(&jobs->lock);
	if (!stream && !(stream = fact_stream_new(jobs->model, jobs->work->kinds)))
		return error_no_memory(err);

	struct time_range range = { jobs->cuts[job], jobs->cuts[job + 1] };
	int r = fact_stream_start(stream, range, err);
	if (r >= 0)
		r = jobs->work->run(jobs->work->userdata, worker, stream, err);

	pthread_mutex_lock(&jobs->lock);
	jobs->idle[jobs->n_idle++] = stream;
	pthread_mutex_unlock(&jobs->lock);
	return r;
}

static int commit_slice(void *userdata, void *worker, size_t job, struct error *err)
{
	const struct slice_jobs *jobs = userdata;
	return jobs->work->commit(jobs->work->userdata, worker, job + 1 == jobs->n_slices, err);
}

static int finish_worker(void *userdata, void *worker, struct error *err)
{
	const struct slice_jobs *jobs = userdata;
	return jobs->work->finish(jobs->work->userdata, worker, err);
}

int model_run_slices(const struct model *model, struct time_range range,
		     const struct slice_work *work, struct error *err)
{
	_cleanup_free_ uint64_t *cuts = NULL;
	struct slice_jobs jobs = { .model = model,
				   .work = work,
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	int r = model_slice(model, range, &cuts, &jobs.n_slices, err);
	if (r < 0)
		return r;
	jobs.cuts = cuts;

	struct pool_work pool = {
		.n_threads = model->n_threads,
		.userdata = &jobs,
		.worker_bytes = work->worker_bytes,
		.run = run_slice,
		.commit = commit_slice,
		.finish = work->finish ? finish_worker : NULL,
		.deinit = work->deinit,
	};
	r = pool_run(&pool, jobs.n_slices, err);
	while (jobs.n_idle > 0)
		fact_stream_free(jobs.idle[--jobs.n_idle]);
	return r;
}
