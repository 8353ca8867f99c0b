#include "client/import/replay.h"

struct run {
	struct chunk_sink sink;
	const struct replay *replay;
	const struct dat_stream *stream;
	struct transcoder *transcoder;
	struct replay_counts counts;
	uint64_t n_lost_unplaced;
	struct error *err;
	int code;
};

static void put_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	struct run *run = container_of(sink, struct run, sink);
	if (run->code == 0)
		run->code = run->replay->handle(run->replay->userdata, chunk, run->err);
	chunk_free(chunk);
}

/* A full page has no room for its count, so the first such page takes all that is unaccounted. */
static uint64_t count_lost(void *userdata, uint64_t stored)
{
	struct run *run = userdata;
	run->counts.n_lost_stored += stored;
	if (stored > 0)
		return stored;

	uint64_t n_lost = run->n_lost_unplaced;
	run->n_lost_unplaced = 0;
	return n_lost;
}

static uint64_t convert_time(void *userdata, uint64_t raw)
{
	struct run *run = userdata;
	const struct dat_file *file = run->replay->file;
	if (file->tsc_multiplier != 0) {
		uint64_t high = (raw >> 32) * file->tsc_multiplier;
		uint64_t low = (raw & UINT32_MAX) * file->tsc_multiplier;
		raw = (high << (32 - file->tsc_shift)) + (low >> file->tsc_shift);
	}

	uint64_t ts_ns = raw + file->offset_ns;
	if (ts_ns > INT64_MAX && run->code == 0)
		run->code = error_say(run->err, -ERANGE,
				      "the file's time offset or clock scale puts CPU %u's events "
				      "before 0 or past 292 years; record without --ts-offset",
				      run->stream->cpu);
	return MIN(ts_ns, (uint64_t)INT64_MAX);
}

static int feed_page(void *userdata, const uint8_t *page, uint64_t offset, struct error *err)
{
	struct run *run = userdata;
	transcoder_feed(run->transcoder, run->replay->codec, page, run->stream->page_bytes);

	uint64_t n_damaged = transcoder_counts(run->transcoder)->n_bad_pages;
	if (n_damaged > 0 && run->counts.n_damaged_pages == 0)
		run->counts.first_damage_offset = offset;
	run->counts.n_damaged_pages = n_damaged;
	return run->code;
}

/* Loss that no page tells of came after the last event, as when a full buffer takes no more. */
static int put_final_gap(struct run *run, uint64_t n_lost)
{
	uint64_t ts_ns = MAX(run->counts.last_ns, run->replay->start_ns);
	struct gap gap = {
		.reason = GAP_OVERRUN, .from_ns = ts_ns, .to_ns = ts_ns, .n_lost = n_lost
	};
	struct chunk *chunk;
	int r = chunk_new_gap(CHUNK_FTRACE, (int32_t)run->stream->cpu, &gap, &chunk, run->err);
	if (r < 0)
		return r;
	put_chunk(&run->sink, chunk);
	return run->code;
}

int replay_stream(const struct replay *replay, const struct dat_stream *stream,
		  const struct replay_counts *earlier, struct replay_counts *ret, struct error *err)
{
	struct run run = { .sink.put = put_chunk, .replay = replay, .stream = stream, .err = err };
	if (earlier && stream->n_overrun > earlier->n_lost_stored)
		run.n_lost_unplaced = stream->n_overrun - earlier->n_lost_stored;

	_cleanup_(transcoder_freep) struct transcoder *transcoder =
		transcoder_new(&(struct transcoder_setup){
			.plans = replay->plans,
			.cpu = stream->cpu,
			.compression = replay->compression,
			.sink = &run.sink,
			.page_bytes = stream->page_bytes,
			.since_ns = replay->start_ns,
			.count_lost = count_lost,
			.convert_time = convert_time,
			.userdata = &run,
		});
	if (!transcoder)
		return error_no_memory(err);
	run.transcoder = transcoder;

	int r = dat_file_read_pages(replay->file, stream, feed_page, &run, err);
	if (r < 0)
		return r;
	transcoder_flush(transcoder, replay->codec);
	run.counts.last_ns = transcoder_counts(transcoder)->last_ns;
	*ret = run.counts;

	uint64_t n_lost = earlier ? run.n_lost_unplaced + stream->n_dropped : 0;
	return n_lost > 0 && run.code == 0 ? put_final_gap(&run, n_lost) : run.code;
}
