#include "common/trace/trace_gaps.h"

#include "common/base/cpu_set.h"
#include "common/base/log.h"

#define N_STREAMS (CPUS_MAX + UINT8_MAX + 1)

/* The events of one CPU, or the chunks of another kind. They follow each other in time.
 */
struct stream {
	bool is_recorded;
	uint64_t end_ns;
	size_t n_holes; /* in the file before its last chunk */
};

const struct chunk_info *trace_file_next_gap(const struct trace_file *file, size_t *at)
{
	while (*at < file->n_chunks)
		if (file->chunks[(*at)++].info.gap.reason != GAP_NONE)
			return &file->chunks[*at - 1].info;
	return *at - file->n_chunks < file->n_unlisted ? &file->unlisted[(*at)++ - file->n_chunks]
						       : NULL;
}

bool trace_gaps_add(struct trace_file *file, enum chunk_kind kind, int32_t cpu,
		    enum gap_reason reason, uint64_t from_ns, uint64_t to_ns)
{
	if (!array_reserve(file->unlisted, file->unlisted_capacity, file->n_unlisted + 1))
		return false;
	file->unlisted[file->n_unlisted++] =
		(struct chunk_info){ kind, cpu, from_ns, to_ns,
				     .gap = { reason, 0, from_ns, to_ns } };
	file->totals.n_gaps++;
	return true;
}

bool chunk_list_has_hole(const struct chunk_list *list, size_t index)
{
	uint64_t from = index ? list->chunks[index - 1].offset + list->chunks[index - 1].size : 0;
	if (list->n_damaged == 0 || list->last_damaged_offset < from)
		return false;
	return index == list->n_chunks ||
	       MAX(from, list->first_damaged_offset) < list->chunks[index].offset;
}

/* NULL for a chunk that tells nothing of how far its stream has got. */
static struct stream *stream_of(struct stream *streams, const struct chunk_info *info)
{
	bool is_only_gap = info->n_events == 0 && info->gap.reason != GAP_NONE &&
			   info->gap.reason != GAP_OFFLINE;
	if (info->kind == CHUNK_META || is_only_gap)
		return NULL;
	if (info->kind != CHUNK_FTRACE)
		return &streams[CPUS_MAX + info->kind];
	return info->cpu < 0 ? NULL : &streams[info->cpu];
}

static bool add_for_stream(struct trace_file *file, const struct stream *streams, size_t i,
			   enum gap_reason reason, uint64_t to_ns)
{
	uint64_t from_ns = MAX(streams[i].end_ns, file->start_ns);
	if (from_ns >= to_ns)
		return true;
	if (i < CPUS_MAX)
		return trace_gaps_add(file, CHUNK_FTRACE, (int32_t)i, reason, from_ns, to_ns);
	return trace_gaps_add(file, (enum chunk_kind)(i - CPUS_MAX), CHUNK_NO_CPU, reason, from_ns,
			      to_ns);
}

/* What the header promises may have lost every one of its chunks. */
static void expect_streams(const struct trace_file *file, struct stream *streams)
{
	const Tracedd__SessionSpec *spec = file->header->spec;
	struct cpu_set cpus = { 0 };
	bool all_cpus = !*spec->cpus || cpu_set_parse(&cpus, spec->cpus, NULL) < 0;
	for (unsigned cpu = 0; cpu < MIN(file->header->host->n_cpus, CPUS_MAX); cpu++)
		streams[cpu].is_recorded |= all_cpus || cpu_set_has(&cpus, cpu);
	streams[CPUS_MAX + CHUNK_SAMPLES].is_recorded |= spec->sample_hz > 0;
	streams[CPUS_MAX + CHUNK_OFF_CPU].is_recorded |= spec->off_cpu_ns > 0;
}

int trace_gaps_infer(struct trace_file *file, const struct chunk_list *list, struct error *err)
{
	if (!list->lacks_end && list->n_damaged == 0)
		return 0;
	_cleanup_free_ struct stream *streams = calloc(N_STREAMS, sizeof(*streams));
	if (!streams)
		return error_no_memory(err);

	/* A machine's chunks stand together, so only what is missing among or beside them is its.
	 */
	bool ok = true, was_ours = file->machine == 0;
	size_t n_holes = 0;
	for (size_t i = 0; i < list->n_chunks; i++) {
		const struct chunk_info *info = &list->chunks[i].info;
		bool is_ours = info->machine == file->machine;
		n_holes += (is_ours || was_ours) && chunk_list_has_hole(list, i);
		was_ours = is_ours;
		struct stream *stream = is_ours ? stream_of(streams, info) : NULL;
		if (!stream)
			continue;
		if (stream->n_holes < n_holes)
			ok &= add_for_stream(file, streams, (size_t)(stream - streams), GAP_DAMAGED,
					     info->start_ns);
		*stream = (struct stream){ true, MAX(stream->end_ns, info->end_ns), n_holes };
	}
	n_holes += was_ours && chunk_list_has_hole(list, list->n_chunks);

	bool is_cut = was_ours && list->lacks_end;
	expect_streams(file, streams);
	for (size_t i = 0; i < N_STREAMS; i++)
		if (streams[i].is_recorded && (is_cut || streams[i].n_holes < n_holes))
			ok &= add_for_stream(file, streams, i, is_cut ? GAP_TRUNCATED : GAP_DAMAGED,
					     file->end_ns);
	if (is_cut) {
		uint64_t after_ns = MIN(file->end_ns + 1, INT64_MAX);
		ok &= trace_gaps_add(file, CHUNK_FTRACE, CHUNK_NO_CPU, GAP_TRUNCATED, after_ns,
				     MAX(after_ns, MIN(file->header->end_ns, INT64_MAX)));
	}
	return ok ? 0 : error_no_memory(err);
}

/* Loading a task's record sets `changed`, so a task without it has had no record since. */
static bool doubt_task(struct task *task, void *since_ns)
{
	if (task->changed)
		task->last_mention_ns = *(uint64_t *)since_ns;
	task->changed = 0;
	return true;
}

struct time_range trace_gaps_doubt_names(struct trace_file *file, size_t index)
{
	/* Ahead of all data, each record holds its task's whole story, and no other goes stale. */
	size_t first = 0;
	while (first < index && file->chunks[first].info.kind == CHUNK_META)
		first++;
	if (first == index)
		return (struct time_range){ file->start_ns, file->end_ns };

	/* Elsewhere, records tell what changed during the chunks that follow them. */
	uint64_t since_ns = file->end_ns;
	for (size_t i = index; i < file->n_chunks; i++) {
		if (file->chunks[i].info.kind != CHUNK_META)
			since_ns = MIN(since_ns, file->chunks[i].info.start_ns);
		else if (since_ns < file->end_ns)
			break;
	}
	task_table_visit(file->tasks, doubt_task, &since_ns);
	return (struct time_range){ since_ns, file->end_ns };
}

struct forgetting {
	struct task_table *tasks;
	int result;
};

static bool forget_task(struct task *task, void *userdata)
{
	struct forgetting *f = userdata;
	uint64_t since_ns = task->last_mention_ns;
	if (task->changed || f->result < 0 || (task->end_ns && task->end_ns < since_ns))
		return true;
	f->result = task_table_set_name(f->tasks, task, since_ns, "");
	if (f->result >= 0)
		f->result = task_table_set_cgroup(f->tasks, task, since_ns, "");
	return true;
}

int trace_gaps_forget_names(struct trace_file *file, struct error *err)
{
	struct forgetting forgetting = { file->tasks };
	task_table_visit(file->tasks, forget_task, &forgetting);
	return forgetting.result < 0 ? error_no_memory(err) : 0;
}

void trace_file_mark_damaged(const struct trace_file *file, size_t index)
{
	if (file->chunk_states[index] == CHUNK_SOUND)
		file->chunk_states[index] = CHUNK_MARKED;
}

size_t trace_gaps_replace_marked(struct trace_file *file)
{
	size_t n_replaced = 0;
	struct trace_totals totals = { .n_gaps = file->n_unlisted,
				       .size_bytes = file->totals.size_bytes };
	for (size_t i = 0; i < file->n_chunks; i++) {
		struct trace_chunk *chunk = &file->chunks[i];
		if (file->chunk_states[i] == CHUNK_MARKED) {
			file->chunk_states[i] = CHUNK_REPLACED;
			chunk->info.gap = chunk_info_as_damage(&chunk->info);
			chunk->info.n_events = 0;
			if (file->n_damaged++ == 0 || chunk->offset < file->first_damaged_offset)
				file->first_damaged_offset = chunk->offset;
			n_replaced++;
		}
		trace_totals_add(&totals, &chunk->info, 0);
	}
	file->totals = totals;
	return n_replaced;
}

bool trace_file_apply_damage(struct trace_file *file)
{
	size_t first = 0;
	while (first < file->n_chunks && file->chunk_states[first] != CHUNK_MARKED)
		first++;
	if (first == file->n_chunks)
		return false;

	size_t n = trace_gaps_replace_marked(file);
	unsigned long long offset = file->chunks[first].offset;
	if (n == 1)
		log_warning("the chunk at byte %llu is damaged; a gap takes its place", offset);
	else
		log_warning("%zu chunks are damaged, the first at byte %llu; gaps take their place",
			    n, offset);
	return true;
}
