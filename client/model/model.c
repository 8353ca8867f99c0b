#include "client/model/model.h"

#include "common/base/cpu_set.h"

#define SLICE_EVENTS_MIN 200000
/* A chunk that straddles a cut is opened twice. This keeps such chunks a small part of a slice. */
#define SLICE_TO_STRADDLE_RATIO 12

static int compare_by_time(const void *left, const void *right)
{
	const struct event_chunk *a = left, *b = right;
	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->index, b->index);
}

static int compare_by_source(const void *left, const void *right)
{
	const struct event_chunk *a = left, *b = right;
	return COMPARE(a->source, b->source) ?: compare_by_time(a, b);
}

static bool has_events(const struct chunk_info *info)
{
	return info->kind == CHUNK_FTRACE && info->n_events > 0 && info->cpu >= 0 &&
	       info->cpu < CPUS_MAX;
}

static void choose_sources(struct model *model)
{
	uint64_t ends_ns[CPU_SOURCES_MAX];
	for (size_t i = 0; i < model->n_chunks; i++) {
		struct event_chunk *chunk = &model->by_cpu[i];
		if (i == 0 || chunk[-1].cpu != chunk->cpu)
			memset(ends_ns, 0, sizeof(ends_ns));
		uint32_t n = 0;
		while (n + 1 < CPU_SOURCES_MAX && ends_ns[n] > chunk->start_ns)
			n++;
		chunk->source = chunk->cpu * CPU_SOURCES_MAX + n;
		chunk->start_ns = MAX(chunk->start_ns, ends_ns[n]);
		ends_ns[n] = chunk->end_ns = MAX(chunk->end_ns, chunk->start_ns);
	}
	qsort(model->by_cpu, model->n_chunks, sizeof(*model->by_cpu), compare_by_source);

	for (size_t i = 0; i < model->n_chunks; i++) {
		const struct event_chunk *chunk = &model->by_cpu[i];
		if (i == 0 || chunk[-1].source != chunk->source)
			model->sources[model->n_sources++] =
				(struct cpu_chunks){ chunk->cpu, chunk, 0 };
		model->sources[model->n_sources - 1].n_chunks++;
		model->n_cpus = chunk->cpu + 1;
		model->by_time[i] = *chunk;
	}
}

static int index_chunks(struct model *model, struct error *err)
{
	const struct trace_file *file = model->file;
	model->by_cpu = calloc(file->n_chunks + 1, sizeof(*model->by_cpu));
	model->by_time = calloc(file->n_chunks + 1, sizeof(*model->by_time));
	model->sources = calloc(file->n_chunks + 1, sizeof(*model->sources));
	if (!model->by_cpu || !model->by_time || !model->sources)
		return error_no_memory(err);

	for (size_t i = 0; i < file->n_chunks; i++) {
		const struct chunk_info *info = &file->chunks[i].info;
		if (has_events(info))
			model->by_cpu[model->n_chunks++] =
				(struct event_chunk){ i,
						      (uint32_t)info->cpu,
						      (uint32_t)info->cpu,
						      info->start_ns,
						      info->end_ns,
						      info->n_events };
	}
	qsort(model->by_cpu, model->n_chunks, sizeof(*model->by_cpu), compare_by_source);
	choose_sources(model);
	qsort(model->by_time, model->n_chunks, sizeof(*model->by_time), compare_by_time);
	return 0;
}

int model_new(const struct trace_file *file, unsigned n_threads, struct model **ret,
	      struct error *err)
{
	_cleanup_(model_freep) struct model *model = calloc(1, sizeof(*model));
	if (!model)
		return error_no_memory(err);
	model->file = file;
	model->n_threads = n_threads;
	model->slice_events = SLICE_EVENTS_MIN;
	threads_init(&model->threads, file);

	int r = adapter_new(file, &model->adapter, err);
	if (r >= 0)
		r = gaps_init(&model->gaps, file, err);
	if (r >= 0)
		r = index_chunks(model, err);
	if (r < 0)
		return r;

	*ret = take_ptr(model);
	return 0;
}

void model_free(struct model *model)
{
	if (!model)
		return;
	adapter_free(model->adapter);
	gaps_deinit(&model->gaps);
	threads_deinit(&model->threads);
	interner_deinit(&model->groups);
	free(model->sources);
	free(model->by_cpu);
	free(model->by_time);
	free(model);
}

bool model_knows(const struct model *model, uint32_t kinds)
{
	return adapter_kinds(model->adapter) & kinds;
}

bool model_has_some_cpus(const struct model *model)
{
	const Tracedd__SessionSpec *spec = model->file->header->spec;
	return spec && *spec->cpus;
}

struct time_range model_whole_range(const struct model *model)
{
	const struct trace_file *file = model->file;
	return (struct time_range){ file->start_ns, MIN(file->end_ns, UINT64_MAX - 1) + 1 };
}

struct time_range model_context(const struct model *model, struct time_range range)
{
	struct time_range context = model_whole_range(model);
	uint64_t n_before = 0, n_after = 0;

	for (size_t i = model->n_chunks; i-- > 0 && n_before <= MODEL_CONTEXT_EVENTS;) {
		const struct event_chunk *chunk = &model->by_time[i];
		n_before += chunk->end_ns < range.from_ns ? chunk->n_events : 0;
		if (n_before > MODEL_CONTEXT_EVENTS)
			context.from_ns = MAX(context.from_ns, chunk->start_ns);
	}
	for (size_t i = 0; i < model->n_chunks && n_after <= MODEL_CONTEXT_EVENTS; i++) {
		const struct event_chunk *chunk = &model->by_time[i];
		n_after += chunk->start_ns >= range.to_ns ? chunk->n_events : 0;
		if (n_after > MODEL_CONTEXT_EVENTS)
			context.to_ns = MIN(context.to_ns, chunk->start_ns);
	}
	return context;
}

static uint64_t events_across(const struct model *model, const struct event_chunk *const *latest,
			      uint64_t cut_ns)
{
	uint64_t n_events = 0;
	for (size_t i = 0; i < model->n_sources; i++) {
		const struct event_chunk *chunk = latest[model->sources[i].chunks->source];
		n_events += chunk && chunk->end_ns >= cut_ns ? chunk->n_events : 0;
	}
	return n_events;
}

int model_slice(const struct model *model, struct time_range range, uint64_t **ret_cuts,
		size_t *ret_n_slices, struct error *err)
{
	uint64_t *cuts = calloc(model->n_chunks + 2, sizeof(*cuts));
	if (!cuts)
		return error_no_memory(err);

	const struct event_chunk *latest[CPUS_MAX * CPU_SOURCES_MAX] = { 0 };
	uint64_t ratio = model->slice_events ? SLICE_TO_STRADDLE_RATIO : 0, n_events = 0;
	size_t n_cuts = 0;
	cuts[n_cuts++] = range.from_ns;
	for (size_t i = 0; i < model->n_chunks && model->by_time[i].start_ns < range.to_ns; i++) {
		const struct event_chunk *chunk = &model->by_time[i];
		if (chunk->end_ns < range.from_ns)
			continue;
		if (chunk->start_ns > cuts[n_cuts - 1] && n_events >= model->slice_events &&
		    n_events >= ratio * events_across(model, latest, chunk->start_ns)) {
			cuts[n_cuts++] = chunk->start_ns;
			n_events = 0;
		}
		n_events += chunk->n_events;
		latest[chunk->source] = chunk;
	}
	cuts[n_cuts] = MAX(range.to_ns, range.from_ns);

	*ret_cuts = cuts;
	*ret_n_slices = n_cuts;
	return 0;
}
