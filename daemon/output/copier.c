#include "daemon/output/copier.h"

#include <sys/stat.h>

#include "daemon/output/history.h"

static int open_in_spool(struct copier *copier, const struct history *history, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	uint64_t size_bytes = plan->catalog.size;
	for (uint64_t at = copier->at; at < plan->end_offset;) {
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

	copier->has_reserved = true;
	copier->fd = spool_begin(copier->reader->spool, plan->spool_id, plan->spool_mode, size,
				 &plan->spool_limits, err);
	return MIN(copier->fd, 0);
}

/* Also those after the file's end, for a reader who goes by the new clock. A stream is fed its own.
 */
static int write_clock_steps(struct copier *copier, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	_cleanup_buffer_ struct buffer packets = { 0 };
	if (plan->end_offset != UINT64_MAX)
		trace_put_readings(clock_watch_clock(&plan->clock_watch), plan->header->start_ns,
				   &packets);
	return packets.failed
		       ? error_no_memory(err)
		       : trace_writer_add_meta(copier->writer, packets.data, packets.size, err);
}

static int write_opening(struct copier *copier, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	copier->catalog = catalog_new();
	if (!copier->catalog)
		return error_no_memory(err);

	*plan->header->clocks = clock_watch_clocks_at(&plan->clock_watch, plan->header->start_ns);
	int r = catalog_load(copier->catalog, reader_over(plan->catalog.data, plan->catalog.size),
			     err);
	if (r == 0)
		r = trace_writer_new(copier->fd, plan->header, &copier->writer, err);
	if (r == 0)
		r = trace_writer_add_meta(copier->writer, plan->catalog.data, plan->catalog.size,
					  err);
	if (r == 0)
		r = write_clock_steps(copier, err);
	if (r == 0 && plan->gap.reason != GAP_NONE)
		r = history_write_gap(copier->writer, &plan->gap, err);
	for (const struct chunk *chunk = plan->extra; r == 0 && chunk; chunk = chunk->next)
		r = trace_writer_add(copier->writer, &chunk->info, chunk->bytes, chunk->size, err);
	return r;
}

/* So that a file which has to wait pins only its own stretch. */
static int skip_earlier_entries(struct copier *copier, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	uint64_t end_offset = plan->end_offset == UINT64_MAX ? 0 : plan->end_offset;
	if (plan->unseen_offset)
		end_offset = MIN(end_offset, plan->unseen_offset);

	for (copier->at = atomic_load(&copier->pin->at); copier->at < end_offset;) {
		struct memlog_entry entry;
		int r = memlog_peek(&plan->ring->log, copier->at, &entry, err);
		if (r < 0)
			return r;
		if (entry.label.end_ns >= plan->range.from_ns)
			break;
		copier->at = entry.next_offset;
	}
	atomic_store(&copier->pin->at, copier->at);
	return 0;
}

static bool find_existing(struct copier *copier)
{
	const struct output_plan *plan = copier->plan;
	_cleanup_close_ int fd = spool_open(copier->reader->spool, plan->spool_id, NULL);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return false;
	copier->result->existed = true;
	copier->result->range = plan->range;
	copier->result->totals.size_bytes = (uint64_t)status.st_size;
	return true;
}

static int find_history(struct copier *copier, struct history *history, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	struct spool *spool = copier->reader->spool;
	struct time_range earlier = plan->earlier;
	if (earlier.from_ns < earlier.to_ns)
		plan->header->start_ns = earlier.to_ns; /* an earlier try may have moved it */
	if (earlier.from_ns < earlier.to_ns && spool_hangs(spool, NULL)) {
		if (plan->range.from_ns == plan->range.to_ns)
			return error_prefix(err, spool_hang_error(spool, err),
					    "that time has left the ring");
		copier->result->has_skipped_spool = true;
		earlier.from_ns = earlier.to_ns;
	}
	return history_find(history, copier->reader, plan->header, earlier, plan->rotated_ns, err);
}

static bool begins_after_its_firings(const Tracedd__Header *header)
{
	for (size_t i = 0; i < header->n_firings; i++)
		if (header->firings[i]->ts_ns >= header->start_ns)
			return false;
	return header->n_firings > 0;
}

int copier_begin(struct copier *copier, struct error *err)
{
	const struct output_plan *plan = copier->plan;
	if (atomic_load(copier->aborted))
		return error_say(err, -ECANCELED, "writing was cancelled");
	int r = skip_earlier_entries(copier, err);
	if (r < 0 || (plan->may_exist && find_existing(copier)))
		return r;

	_cleanup_(history_deinit) struct history history = { 0 };
	r = find_history(copier, &history, err);
	if (r == 0 && atomic_load(copier->aborted))
		r = error_say(err, -ECANCELED, "writing was cancelled");
	if (r < 0)
		return r;
	if (history.n_pieces == 0 && plan->earlier.from_ns < plan->earlier.to_ns &&
	    plan->range.from_ns == plan->range.to_ns)
		return error_say(err, -ERANGE,
				 "neither the ring nor the spool reaches back to that time; "
				 "`tracectl status` shows how far the history goes");
	if (history.n_pieces > 0)
		plan->header->start_ns = history.pieces[0].range.from_ns;
	if (plan->may_exist && begins_after_its_firings(plan->header))
		return error_say(err, -ERANGE,
				 "its incident had left the ring when tracedd restarted");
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
	while (copier->at < end_offset) {
		if (atomic_load(copier->aborted))
			return error_say(err, -ECANCELED, "writing was cancelled");

		struct memlog_entry entry;
		int r = memlog_peek(&copier->plan->ring->log, copier->at, &entry, err);
		if (r == 0)
			r = copy_entry(copier, &entry, err);
		if (r < 0)
			return r;
		copier->at = entry.next_offset;
		if (!copier->plan->retry_until_ns)
			atomic_store(&copier->pin->at, copier->at);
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

	/* A stream has outlived the readings of its plan. */
	const struct output_plan *plan = copier->plan;
	Tracedd__Clocks clocks =
		plan->end_offset == UINT64_MAX
			? clock_watch_clocks_now()
			: clock_watch_clocks_at(&plan->clock_watch, batch->closing_ns);
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	closing.end_ns = copier->result->range.to_ns = batch->closing_ns;
	closing.clocks = &clocks;
	return trace_writer_finish(copier->writer, &closing, err);
}

int copier_end(struct copier *copier, int code, struct error *err)
{
	const char *id = copier->plan->spool_id;
	struct spool *spool = copier->reader->spool;
	if (copier->has_reserved && code == 0)
		code = spool_commit(spool, id, copier->fd, &copier->plan->spool_limits, err);
	if (copier->has_reserved && code < 0 && !atomic_load(copier->keeps_part))
		spool_abort(spool, id);

	if (copier->writer)
		copier->result->totals = *trace_writer_totals(copier->writer);
	trace_writer_free(take_ptr(copier->writer));
	catalog_free(take_ptr(copier->catalog));
	buffer_deinit(&copier->chunk);
	closep(&copier->fd);
	return code;
}
