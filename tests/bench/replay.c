/*
 * Replays recorded pages, and prints what that cost as JSON. See bench_replay.py.
 *
 *   replay FOLDER               each stage alone, in one thread; suits perf and callgrind
 *   replay FOLDER CPUS SIZE     SIZE of pages through the drain threads, as that many CPUs
 */
#include "common/base/clock.h"
#include "common/base/cpu_set.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/ftrace/event_cursor.h"
#include "common/ftrace/plan.h"
#include "daemon/drain/drain.h"
#include "tests/bench/recording.h"

struct stages {
	const struct recording *recording;
	struct chunk_codec *codec;
	struct event_cursor *cursor;
	struct chunk_sink sink;
	struct buffer plain;
	int result;
	struct error *err;

	uint64_t n_events, plain_bytes, sealed_bytes;
	uint64_t walk_ns, feed_ns, compress_ns, decode_ns, sink_ns;
};

static uint64_t cpu_ns(void)
{
	return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Compresses the chunk a second time, to learn what share of the feeding that was. */
static int compress_and_decode(struct stages *stages, const struct chunk *chunk)
{
	struct buffer *plain = &stages->plain;
	int r = chunk_open(stages->codec, chunk->bytes, chunk->size, plain, stages->err);
	if (r < 0)
		return r;

	uint64_t began_ns = cpu_ns();
	_cleanup_(chunk_freep) struct chunk *sealed = NULL;
	r = chunk_seal(stages->codec, TRACEDD__COMPRESSION__COMPRESSION_ZSTD, &chunk->info,
		       plain->data, plain->size, &sealed, stages->err);
	if (r < 0)
		return r;
	stages->compress_ns += cpu_ns() - began_ns;
	stages->plain_bytes += plain->size;
	stages->sealed_bytes += sealed->size;

	began_ns = cpu_ns();
	event_cursor_start(stages->cursor, reader_over(plain->data, plain->size));
	for (const struct event *event;
	     (r = event_cursor_next(stages->cursor, &event, stages->err)) > 0;)
		stages->n_events++;
	stages->decode_ns += cpu_ns() - began_ns;
	return r;
}

static void take_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	struct stages *stages = container_of(sink, struct stages, sink);
	uint64_t began_ns = cpu_ns();
	if (stages->result >= 0)
		stages->result = compress_and_decode(stages, chunk);
	chunk_free(chunk);
	stages->sink_ns += cpu_ns() - began_ns;
}

/* The least that any recorder which looks at events must do. */
static uint64_t walk(const struct page_layout *layout, const uint8_t *pages, size_t size)
{
	uint64_t n_records = 0;
	for (size_t offset = 0; offset < size; offset += layout->page_bytes) {
		struct page_header header;
		struct page page = page_open(layout, pages + offset, layout->page_bytes, &header);
		for (struct record record; page_next(&page, &record);)
			n_records++;
	}
	return n_records;
}

/* Each batch is copied first, so that it is in the cache as it is after a read. */
static uint64_t feed(struct stages *stages, struct transcoder *transcoder)
{
	static uint8_t batch[DRAIN_BUFFER_BYTES];
	const struct buffer *pages = &stages->recording->pages;
	uint64_t n_records = 0;

	for (size_t offset = 0; offset < pages->size; offset += sizeof(batch)) {
		size_t size = MIN(sizeof(batch), pages->size - offset);
		memcpy(batch, pages->data + offset, size);

		uint64_t began_ns = cpu_ns();
		n_records += walk(&stages->recording->plans->page, batch, size);
		uint64_t walked_ns = cpu_ns();
		transcoder_feed(transcoder, stages->codec, batch, size);
		if (offset + size == pages->size)
			transcoder_flush(transcoder, stages->codec);
		stages->walk_ns += walked_ns - began_ns;
		stages->feed_ns += cpu_ns() - walked_ns;
	}
	return n_records;
}

static int replay_stages(const struct recording *recording, struct error *err)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_(event_cursor_freep) struct event_cursor *cursor =
		event_cursor_new(recording->catalog);
	struct stages stages = { recording, codec, cursor, .sink.put = take_chunk, .err = err };
	_cleanup_(transcoder_freep) struct transcoder *transcoder =
		transcoder_new(&(struct transcoder_setup){
			.plans = recording->plans,
			.compression = TRACEDD__COMPRESSION__COMPRESSION_ZSTD,
			.sink = &stages.sink,
		});
	if (!codec || !cursor || !transcoder)
		return error_no_memory(err);

	uint64_t n_records = feed(&stages, transcoder);
	buffer_deinit(&stages.plain);
	if (stages.result < 0)
		return stages.result;
	if (stages.n_events != n_records || n_records == 0)
		return error_say(err, -EIO, "%ju records became %ju events", (uintmax_t)n_records,
				 (uintmax_t)stages.n_events);

	double n = (double)n_records;
	printf("{\"events\":%.0f, \"walk_ns\":%.1f, \"transcode_ns\":%.1f, \"compress_ns\":%.1f, "
	       "\"decode_ns\":%.1f, \"plain_bytes\":%.2f, \"bytes\":%.3f}\n",
	       n, stages.walk_ns / n,
	       ((double)stages.feed_ns - stages.sink_ns - stages.compress_ns) / n,
	       stages.compress_ns / n, stages.decode_ns / n, stages.plain_bytes / n,
	       stages.sealed_bytes / n);
	return 0;
}

static int run(int argc, char **argv, struct error *err)
{
	uint64_t n_cpus = 0, total_bytes = 0;
	if (argc != 2 && (argc != 4 || !text_to_uint(argv[2], CPUS_MAX, &n_cpus) || n_cpus == 0 ||
			  quantity_parse_size(argv[3], &total_bytes, NULL) < 0))
		return error_say(err, -EINVAL, "usage: replay FOLDER [CPUS SIZE]");

	_cleanup_(recording_deinit) struct recording recording = { 0 };
	int r = recording_load(&recording, argv[1], err);
	if (r < 0)
		return r;
	return n_cpus ? replay_at_scale(&recording, (unsigned)n_cpus, total_bytes, err)
		      : replay_stages(&recording, err);
}

int main(int argc, char **argv)
{
	struct error err;
	if (run(argc, argv, &err) >= 0)
		return 0;
	fprintf(stderr, "replay: %s\n", err.text);
	return 1;
}
