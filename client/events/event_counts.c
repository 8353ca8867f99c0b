#include "client/events/event_counts.h"

#include "client/base/pool.h"
#include "common/base/log.h"
#include "common/ftrace/event_cursor.h"

struct counting {
	const struct trace_file *file;
	struct event_counts *counted;
};

struct worker {
	struct chunk_codec *codec;
	struct event_cursor *cursor;
	struct buffer bytes;
	uint64_t *counts; /* by type */
	uint64_t n_damaged;
};

void event_counts_deinit(struct event_counts *counted)
{
	free(counted->counts);
	span_providers_deinit(&counted->spans);
	*counted = (struct event_counts){ 0 };
}

static void worker_deinit(void *data)
{
	struct worker *worker = data;
	chunk_codec_free(worker->codec);
	event_cursor_free(worker->cursor);
	buffer_deinit(&worker->bytes);
	free(worker->counts);
}

static int count_events(struct worker *worker, struct error *err)
{
	event_cursor_start(worker->cursor, reader_over(worker->bytes.data, worker->bytes.size));
	const struct event *event;
	int r;
	while ((r = event_cursor_next(worker->cursor, &event, err)) > 0)
		worker->counts[event->type->index]++;
	return r;
}

static int read_chunk(void *userdata, void *data, size_t index, struct error *err)
{
	const struct trace_file *file = ((struct counting *)userdata)->file;
	struct worker *worker = data;
	if (!worker->counts) {
		worker->codec = chunk_codec_new();
		worker->cursor = event_cursor_new(file->catalog);
		worker->counts = calloc(catalog_count(file->catalog) + 1, sizeof(*worker->counts));
	}
	if (!worker->codec || !worker->cursor || !worker->counts)
		return error_no_memory(err);

	enum chunk_kind kind = file->chunks[index].info.kind;
	if (kind == CHUNK_META)
		return 0;
	int r = trace_file_read_plain(file, index, worker->codec, &worker->bytes, err);
	if (r >= 0 && kind == CHUNK_FTRACE)
		r = count_events(worker, err);
	if (r != -EBADMSG)
		return r;
	log_warning("%s", err->text);
	worker->n_damaged++;
	return 0;
}

static int add_up(void *userdata, void *data, struct error *err)
{
	struct event_counts *counted = ((struct counting *)userdata)->counted;
	const struct worker *worker = data;
	counted->n_damaged += worker->n_damaged;
	for (size_t i = 0; i < counted->n_counts; i++) {
		counted->counts[i].n_events += worker->counts[i];
		counted->n_events += worker->counts[i];
	}
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct event_count *)a)->name, ((const struct event_count *)b)->name);
}

static int compare_counts(const void *a, const void *b)
{
	const struct event_count *x = a, *y = b;
	return x->n_events != y->n_events ? COMPARE(y->n_events, x->n_events) : compare_names(a, b);
}

/* One name has several types where its layout changed. */
static void join_and_sort(struct event_counts *counted)
{
	struct event_count *counts = counted->counts;
	qsort(counts, counted->n_counts, sizeof(*counts), compare_names);
	size_t n = 0;
	for (size_t i = 0; i < counted->n_counts; i++) {
		if (n > 0 && compare_names(&counts[n - 1], &counts[i]) == 0)
			counts[n - 1].n_events += counts[i].n_events;
		else if (counts[i].n_events > 0)
			counts[n++] = counts[i];
	}
	counted->n_counts = n;
	qsort(counts, n, sizeof(*counts), compare_counts);
}

int event_counts_load(struct event_counts *counted, const struct trace_file *file,
		      struct error *err)
{
	counted->n_damaged = file->n_damaged;
	counted->n_counts = catalog_count(file->catalog);
	counted->counts = calloc(counted->n_counts + 1, sizeof(*counted->counts));
	if (!counted->counts)
		return error_no_memory(err);
	for (size_t i = 0; i < counted->n_counts; i++)
		counted->counts[i].name = catalog_type(file->catalog, i)->full_name;

	struct pool_work work = {
		.userdata = &(struct counting){ file, counted },
		.worker_bytes = sizeof(struct worker),
		.run = read_chunk,
		.finish = add_up,
		.deinit = worker_deinit,
	};
	int r = pool_run(&work, file->n_chunks, err);
	if (r < 0)
		return r;
	join_and_sort(counted);
	return span_providers_load(&counted->spans, file, err);
}
