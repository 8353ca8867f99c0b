/*
 * repeat_trace FILE EVENTS >OUTPUT: makes a long trace out of a short one, by repeating its ftrace
 * chunks with shifted times until there are at least so many events.
 */
#include "client/base/pool.h"
#include "common/base/text.h"
#include "common/ftrace/bundle.h"
#include "common/ftrace/event_cursor.h"

struct repetition {
	const struct trace_file *file;
	struct trace_writer *writer;
	uint64_t period_ns;
};

struct worker {
	struct chunk_codec *codec;
	struct buffer plain;
	struct chunk *made;
};

static int shift_chunk(void *userdata, void *state, size_t job, struct error *err)
{
	const struct repetition *repetition = userdata;
	const struct trace_file *file = repetition->file;
	struct worker *worker = state;
	size_t index = job % file->n_chunks, round = job / file->n_chunks;
	struct chunk_info info = file->chunks[index].info;
	if (round == 0 || info.kind != CHUNK_FTRACE || info.n_events == 0)
		return 0;

	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(file->catalog);
	if (!cursor || (!worker->codec && !(worker->codec = chunk_codec_new())))
		return error_no_memory(err);
	int r = trace_file_read_plain(file, index, worker->codec, &worker->plain, err);
	if (r < 0)
		return r;

	_cleanup_(bundle_writer_deinit) struct bundle_writer bundle;
	bundle_writer_init(&bundle, (uint32_t)info.cpu, PAST_UNKNOWN);
	event_cursor_start(cursor, reader_over(worker->plain.data, worker->plain.size));
	for (const struct event *event; (r = event_cursor_next(cursor, &event, err)) > 0;) {
		struct event shifted = *event;
		shifted.ts_ns += round * repetition->period_ns;
		bundle_add(&bundle, &shifted);
	}
	if (r < 0 || !bundle_finish(&bundle))
		return r < 0 ? r : error_no_memory(err);

	info.start_ns = bundle.start_ns;
	info.end_ns = bundle.end_ns;
	info.gap = (struct gap){ 0 };
	return chunk_seal(worker->codec, file->header->spec->compression, &info, bundle.out.data,
			  bundle.out.size, &worker->made, err);
}

static int write_chunk(void *userdata, void *state, size_t job, struct error *err)
{
	const struct repetition *repetition = userdata;
	const struct trace_file *file = repetition->file;
	struct worker *worker = state;
	_cleanup_(chunk_freep) struct chunk *made = take_ptr(worker->made);
	if (made)
		return trace_writer_add(repetition->writer, &made->info, made->bytes, made->size,
					err);
	if (job >= file->n_chunks)
		return 0;

	int r = trace_file_read_sealed(file, job, &worker->plain, err);
	return r < 0 ? r
		     : trace_writer_add(repetition->writer, &file->chunks[job].info,
					worker->plain.data, worker->plain.size, err);
}

static void deinit_worker(void *state)
{
	struct worker *worker = state;
	chunk_codec_freep(&worker->codec);
	chunk_freep(&worker->made);
	buffer_deinit(&worker->plain);
}

static int repeat(const char *path, uint64_t n_events, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	int r = trace_file_open(path, &file, err);
	if (r < 0)
		return r;
	if (file->totals.n_events == 0)
		return error_say(err, -ENODATA, "%s has no events", path);

	uint64_t n_rounds = (n_events + file->totals.n_events - 1) / file->totals.n_events;
	uint64_t period_ns = file->end_ns - file->start_ns + 1;
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	closing.end_ns = file->header->end_ns = file->start_ns + n_rounds * period_ns;
	r = trace_writer_new(STDOUT_FILENO, file->header, &writer, err);
	if (r < 0)
		return r;

	struct pool_work work = {
		.userdata = &(struct repetition){ file, writer, period_ns },
		.worker_bytes = sizeof(struct worker),
		.run = shift_chunk,
		.commit = write_chunk,
		.deinit = deinit_worker,
	};
	r = pool_run(&work, n_rounds * file->n_chunks, err);
	return r < 0 ? r : trace_writer_finish(writer, &closing, err);
}

int main(int argc, char **argv)
{
	uint64_t n_events;
	if (argc != 3 || !text_to_uint(argv[2], UINT64_C(1) << 40, &n_events)) {
		fputs("usage: repeat_trace FILE EVENTS >OUTPUT\n", stderr);
		return 2;
	}
	struct error err = { 0 };
	if (repeat(argv[1], n_events, &err) < 0) {
		fprintf(stderr, "repeat_trace: %s\n", err.text);
		return 1;
	}
	return 0;
}
