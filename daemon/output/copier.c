#include "daemon/output/copier.h"

#include "daemon/output/history.h"

static int open_in_spool(struct copier *copier, const struct history *history, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	uint64_t size_bytes = plan->catalog.size;
	for (uint64_t at = plan->from_offset; at < plan->end_offset;) {
		struct memlog_entry entry;
		int r = memlog_peek(&plan->ring->log, at, &entry, err);
		if (r < 0)
			return r;
		if (entry.label.end_ns >= plan->range.from_ns)
			size_bytes += entry.next_offset - at;
		at = entry.next_offset;
	}

	struct spool_size size = { .fresh_bytes = size_bytes };
	for (size_t i = 0; i < history->n_pieces; i++)
		if (history->pieces[i].range.from_ns < history->pieces[i].range.to_ns)
			size.copied_bytes += history->pieces[i].size_bytes;

	copier->fd = spool_begin(copier->spool, plan->spool_id, plan->spool_mode, size,
				 &plan->spool_limits, err);
	return MIN(copier->fd, 0);
}

static int write_opening(struct copier *copier, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	copier->catalog = catalog_new();
	if (!copier->catalog)
		return error_no_memory(err);

	int r = catalog_load(copier->catalog, reader_over(plan->catalog.data, plan->catalog.size),
			     err);
	if (r == 0)
		r = trace_writer_new(copier->fd, plan->header, &copier->writer, err);
	if (r == 0)
		r = trace_writer_add_meta(copier->writer, plan->catalog.data, plan->catalog.size,
					  err);
	if (r == 0 && plan->gap.reason != GAP_NONE)
		r = history_write_gap(copier->writer, &plan->gap, err);
	for (const struct chunk *chunk = plan->extra; r == 0 && chunk; chunk = chunk->next)
		r = trace_writer_add(copier->writer, &chunk->info, chunk->bytes, chunk->size, err);
	return r;
}

int copier_begin(struct copier *copier, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	_cleanup_(history_deinit) struct history history = { 0 };
	int r = history_find(&history, copier->spool, plan->header, plan->earlier, plan->rotated_ns,
			     err);
	if (r < 0)
		return r;
	if (history.n_pieces == 0 && plan->earlier.from_ns < plan->earlier.to_ns &&
	    plan->range.from_ns == plan->range.to_ns)
		return error_say(err, -ERANGE,
				 "neither the ring nor the spool reaches back to that time; "
				 "`tracectl status` shows how far the history goes");
	if (history.n_pieces > 0)
		plan->header->start_ns = history.pieces[0].range.from_ns;
	copier->result->range.from_ns = plan->header->start_ns;

	if (copier->fd < 0)
		r = open_in_spool(copier, &history, err);
	if (r == 0)
		r = write_opening(copier, err);
	if (r == 0)
		r = history_write(&history, copier->writer, copier->aborted, err);
	copier->result->has_holes = history.has_holes;
	copier->unseen_from_ns = history.late_from_ns;
	return r < 0 ? r : trace_writer_flush(copier->writer, err);
}

static int copy_entry(struct copier *copier, const struct memlog_entry *entry, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	struct time_range range = plan->range;
	if (plan->unseen_offset && entry->data_offset > plan->unseen_offset)
		range.from_ns = copier->unseen_from_ns;
	if (entry->label.end_ns < range.from_ns || entry->label.start_ns >= range.to_ns)
		return 0;

	struct chunk_info info;
	size_t size;
	int r = memlog_read(&plan->ring->log, entry, &copier->chunk, err);
	if (r == 0)
		r = chunk_parse(copier->chunk.data, copier->chunk.size, &info, &size, err);
	if (r < 0)
		return r;
	if (plan->lacks_events && info.kind != CHUNK_META && info.kind != CHUNK_OFF_CPU &&
	    info.kind != CHUNK_STALLS)
		return 0;
	return trace_writer_add_range(copier->writer, copier->catalog, &info, copier->chunk.data,
				      size, range, err);
}

static int copy_ring(struct copier *copier, uint64_t end_offset, struct error *err)
{
	for (uint64_t at; (at = atomic_load(&copier->pin->at)) < end_offset;) {
		if (atomic_load(copier->aborted))
			return error_say(err, -ECANCELED, "writing was cancelled");

		struct memlog_entry entry;
		int r = memlog_peek(&copier->plan->ring->log, at, &entry, err);
		if (r == 0)
			r = copy_entry(copier, &entry, err);
		if (r < 0)
			return r;
		atomic_store(&copier->pin->at, entry.next_offset);
	}
	return 0;
}

static int mark_settled(struct copier *copier, uint64_t settled_ns, struct error *err)
{
	struct chunk_info info = { .kind = CHUNK_META,
				   .cpu = CHUNK_NO_CPU,
				   .settled_ns = settled_ns };
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_(chunk_freep) struct chunk *chunk = NULL;
	if (!codec)
		return error_no_memory(err);

	int r = chunk_seal(codec, TRACEDD__COMPRESSION__COMPRESSION_NONE, &info, "", 0, &chunk,
			   err);
	if (r < 0)
		return r;
	return trace_writer_add(copier->writer, &chunk->info, chunk->bytes, chunk->size, err);
}

int copier_write(struct copier *copier, const struct output_batch *batch, struct error *err)
{
	int r = batch->meta.failed ? error_no_memory(err) : 0;
	if (r == 0 && batch->meta.size > 0)
		r = trace_writer_add_meta(copier->writer, batch->meta.data, batch->meta.size, err);
	if (r == 0)
		r = copy_ring(copier, batch->end_offset, err);
	if (r == 0 && batch->settled_ns)
		r = mark_settled(copier, batch->settled_ns, err);
	if (r < 0)
		return r;
	if (!batch->closing_ns)
		return trace_writer_flush(copier->writer, err);

	Tracedd__Clocks clocks = output_read_clocks();
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	closing.end_ns = copier->result->range.to_ns = batch->closing_ns;
	closing.clocks = &clocks;
	return trace_writer_finish(copier->writer, &closing, err);
}

int copier_end(struct copier *copier, int code, struct error *err)
{
	const char *id = copier->plan->spool_id;
	if (id[0] && code == 0)
		code = spool_commit(copier->spool, id, copier->fd, &copier->plan->spool_limits,
				    err);
	if (id[0] && code < 0)
		spool_abort(copier->spool, id);

	if (copier->writer)
		copier->result->totals = *trace_writer_totals(copier->writer);
	trace_writer_free(take_ptr(copier->writer));
	catalog_free(take_ptr(copier->catalog));
	buffer_deinit(&copier->chunk);
	closep(&copier->fd);
	return code;
}
