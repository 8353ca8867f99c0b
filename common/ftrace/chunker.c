#include "common/ftrace/chunker.h"

#include "common/ftrace/lifetime.h"

void chunker_init(struct chunker *chunker, uint32_t cpu, enum switch_past past,
		  Tracedd__Compression compression, struct chunk_sink *sink, size_t chunk_bytes)
{
	*chunker = (struct chunker){
		.compression = compression,
		.sink = sink,
		.chunk_bytes = MIN(chunk_bytes ?: CHUNK_DEFAULT_BYTES, CHUNK_PLAIN_MAX_BYTES / 4),
	};
	bundle_writer_init(&chunker->bundle, cpu, past);
}

void chunker_deinit(struct chunker *chunker)
{
	bundle_writer_deinit(&chunker->bundle);
	free(chunker->notes);
}

/* An exec has just renamed the thread itself, which spares most unsure notes a search. */
static void keep_note(struct chunker *chunker)
{
	struct task_note *note = &chunker->notes[chunker->n_notes++];
	if (note->kind == TASK_NOTE_EXEC && chunker->n_notes > 1 && note[-1].tid == note->tid &&
	    task_note_is_unsure(&note[-1]))
		note[-1].other_tid = 0;
}

void chunker_add(struct chunker *chunker, const struct event *event)
{
	bundle_add(&chunker->bundle, event);
	if (!catalog_entry_of(event->type)->note_kind)
		return;

	if (!array_reserve(chunker->notes, chunker->notes_capacity, chunker->n_notes + 1))
		chunker->bundle.failed = true;
	else if (lifetime_note(event, &chunker->notes[chunker->n_notes]))
		keep_note(chunker);
}

/* The gap keeps its reason, if it has one. */
static void gap_extend(struct gap *gap, struct gap more)
{
	if (gap->reason == GAP_NONE) {
		*gap = more;
	} else if (more.reason != GAP_NONE) {
		gap->from_ns = MIN(gap->from_ns, more.from_ns);
		gap->to_ns = MAX(gap->to_ns, more.to_ns);
		gap->n_lost += more.n_lost;
	}
}

void chunker_skip_record(struct chunker *chunker, uint64_t ts_ns)
{
	struct gap gap = { .reason = GAP_DAMAGED, .from_ns = ts_ns, .to_ns = ts_ns, .n_lost = 1 };
	gap_extend(&chunker->skipped, gap);
}

static struct chunk *make_chunk(struct chunker *chunker, struct chunk_codec *codec,
				const struct chunk_info *info)
{
	struct bundle_writer *bundle = &chunker->bundle;
	bundle->follows_loss = info->gap.reason != GAP_NONE;

	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	if (!bundle_finish(bundle) ||
	    chunk_seal(codec, chunker->compression, info, bundle->out.data, bundle->out.size,
		       &chunk, NULL) < 0)
		return NULL;
	chunk->tids = thread_table_list(&bundle->threads, &chunk->n_tids);
	if (!chunk->tids)
		return NULL;

	chunk->notes = take_ptr(chunker->notes);
	chunk->n_notes = chunker->n_notes;
	chunker->n_notes = chunker->notes_capacity = 0;
	return take_ptr(chunk);
}

/* A chunk that cannot be made becomes the gap of the next, which also gets its notes. */
static void seal_open(struct chunker *chunker, struct chunk_codec *codec)
{
	struct bundle_writer *bundle = &chunker->bundle;
	struct gap *gap = &chunker->gap;
	bool has_gap = gap->reason != GAP_NONE;
	if (bundle_count_events(bundle) == 0 && !has_gap)
		return;

	struct chunk_info info = {
		.kind = CHUNK_FTRACE,
		.cpu = (int32_t)bundle->cpu,
		.start_ns = has_gap ? MIN(bundle->start_ns, gap->from_ns) : bundle->start_ns,
		.end_ns = has_gap ? MAX(bundle->end_ns, gap->to_ns) : bundle->end_ns,
		.n_events = bundle_count_events(bundle),
		.gap = *gap,
	};
	struct chunk *chunk = make_chunk(chunker, codec, &info);
	if (chunk) {
		*gap = (struct gap){ 0 };
		chunker->sink->put(chunker->sink, chunk);
	} else if (info.n_events) {
		*gap = (struct gap){
			.reason = GAP_DROPPED,
			.from_ns = info.start_ns,
			.to_ns = info.end_ns,
			.n_lost = gap->n_lost + info.n_events,
		};
		bundle->past = PAST_UNKNOWN;
	}
	bundle_restart(bundle);
}

void chunker_seal(struct chunker *chunker, struct chunk_codec *codec)
{
	seal_open(chunker, codec);
	gap_extend(&chunker->gap, chunker->skipped);
	chunker->skipped = (struct gap){ 0 };
	seal_open(chunker, codec);
}

void chunker_seal_if_full(struct chunker *chunker, struct chunk_codec *codec)
{
	size_t size =
		bundle_size_bytes(&chunker->bundle) + chunker->n_notes * sizeof(struct task_note);
	if (size >= chunker->chunk_bytes || chunker->bundle.failed)
		chunker_seal(chunker, codec);
}

void chunker_add_gap(struct chunker *chunker, struct chunk_codec *codec, struct gap gap)
{
	if (bundle_count_events(&chunker->bundle) > 0 || chunker->gap.reason != gap.reason)
		chunker_seal(chunker, codec);
	gap_extend(&chunker->gap, gap);
}
