#include "client/events/event_counts.h"

#include "client/base/pool.h"
#include "common/ftrace/event_cursor.h"

struct counting {
	const struct trace_file *file;
	struct event_counts *counted;
};

struct worker {
	struct event_cursor *cursor;
	uint64_t *counts; /* by type */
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
	event_cursor_free(worker->cursor);
	free(worker->counts);
}

static int count_chunk(void *userdata, void *data, const struct trace_chunk *chunk,
		       struct reader packets, struct error *err)
{
	const struct catalog *catalog = ((struct counting *)userdata)->file->catalog;
	struct worker *worker = data;
	if (chunk->info.kind != CHUNK_FTRACE)
		return 0;
	worker->cursor = worker->cursor ?: event_cursor_new(catalog);
	worker->counts = worker->counts ?: calloc(catalog_count(catalog) + 1, sizeof(uint64_t));
	if (!worker->cursor || !worker->counts)
		return error_no_memory(err);

	event_cursor_start(worker->cursor, packets);
	int r;
	for (const struct event *event; (r = event_cursor_next(worker->cursor, &event, err)) > 0;)
		worker->counts[event->type->index]++;
	return r;
}

static int add_up(void *userdata, void *data, struct error *err)
{
	struct event_counts *counted = ((struct counting *)userdata)->counted;
	const struct worker *worker = data;
	for (size_t i = 0; worker->counts && i < counted->n_counts; i++) {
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

static int count_all(struct event_counts *counted, const struct trace_file *file, struct error *err)
{
	event_counts_deinit(counted);
	counted->n_counts = catalog_count(file->catalog);
	counted->counts = calloc(counted->n_counts + 1, sizeof(*counted->counts));
	if (!counted->counts)
		return error_no_memory(err);
	for (size_t i = 0; i < counted->n_counts; i++)
		counted->counts[i].name = catalog_type(file->catalog, i)->full_name;

	struct chunk_work work = {
		.file = file,
		.to_ns = UINT64_MAX,
		.all_kinds = true,
		.userdata = &(struct counting){ file, counted },
		.worker_bytes = sizeof(struct worker),
		.run = count_chunk,
		.finish = add_up,
		.deinit = worker_deinit,
	};
	int r = pool_run_chunks(&work, err);
	if (r < 0)
		return r;
	join_and_sort(counted);
	return span_providers_load(&counted->spans, file, err);
}

int event_counts_load(struct event_counts *counted, struct trace_file *file, struct error *err)
{
	int r = count_all(counted, file, err);
	return r >= 0 && trace_file_apply_damage(file) ? count_all(counted, file, err) : r;
}
