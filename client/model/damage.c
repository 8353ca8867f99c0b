#include "client/model/damage.h"

#include "client/base/pool.h"
#include "common/ftrace/event_cursor.h"

struct search {
	const struct trace_file *file;
	bool *is_damaged; /* by chunk */
};

struct worker {
	struct chunk_codec *codec;
	struct event_cursor *cursor;
	struct buffer plain;
};

static int try_chunk(void *userdata, void *state, size_t index, struct error *err)
{
	const struct search *search = userdata;
	const struct trace_file *file = search->file;
	struct worker *worker = state;
	if (file->chunks[index].info.kind != CHUNK_FTRACE)
		return 0;
	worker->codec = worker->codec ?: chunk_codec_new();
	worker->cursor = worker->cursor ?: event_cursor_new(file->catalog);
	if (!worker->codec || !worker->cursor)
		return error_no_memory(err);

	int r = trace_file_read_plain(file, index, worker->codec, &worker->plain, err);
	if (r >= 0) {
		const struct event *event;
		event_cursor_start(worker->cursor,
				   reader_over(worker->plain.data, worker->plain.size));
		do
			r = event_cursor_next(worker->cursor, &event, err);
		while (r > 0);
	}
	search->is_damaged[index] = r == -EBADMSG;
	return r == -EBADMSG ? 0 : r;
}

static void deinit_worker(void *state)
{
	struct worker *worker = state;
	chunk_codec_freep(&worker->codec);
	event_cursor_freep(&worker->cursor);
	buffer_deinit(&worker->plain);
}

int damage_to_gaps(struct trace_file *file, unsigned n_threads, struct error *err)
{
	_cleanup_free_ bool *is_damaged = calloc(file->n_chunks + 1, sizeof(*is_damaged));
	if (!is_damaged)
		return error_no_memory(err);
	struct pool_work work = {
		.n_threads = n_threads,
		.userdata = &(struct search){ file, is_damaged },
		.worker_bytes = sizeof(struct worker),
		.run = try_chunk,
		.deinit = deinit_worker,
	};
	int r = pool_run(&work, file->n_chunks, err);
	if (r < 0)
		return r;

	int n_damaged = 0;
	for (size_t i = 0; i < file->n_chunks; i++) {
		struct chunk_info *info = &file->chunks[i].info;
		if (!is_damaged[i])
			continue;
		file->totals.n_gaps += info->gap.reason == GAP_NONE;
		file->totals.n_lost += info->n_events;
		file->totals.n_events -= MIN(info->n_events, file->totals.n_events);
		info->gap = (struct gap){ GAP_DAMAGED, 0, info->start_ns, info->end_ns,
					  info->gap.n_lost + info->n_events };
		info->n_events = 0;
		n_damaged++;
	}
	return n_damaged;
}
