/* For the fuzzers of common/ftrace: every chunk that we write must decode, with all its events. */
#pragma once

#include "common/ftrace/event_cursor.h"
#include "common/ftrace/transcoder.h"

static inline void read_or_abort(const struct catalog *catalog, const struct buffer *plain,
				 uint64_t n_events)
{
	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(catalog);
	event_cursor_start(cursor, reader_over(plain->data, plain->size));
	int r;
	for (const struct event *event; (r = event_cursor_next(cursor, &event, NULL)) > 0;)
		n_events--;
	if (r < 0 || n_events != 0)
		abort();
}

struct checking_sink {
	struct chunk_sink sink;
	const struct catalog *catalog;
};

static inline void check_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	_cleanup_buffer_ struct buffer plain = { 0 };
	if (chunk_open(codec, chunk->bytes, chunk->size, &plain, NULL) < 0)
		abort();
	read_or_abort(container_of(sink, struct checking_sink, sink)->catalog, &plain,
		      chunk->info.n_events);
	chunk_free(chunk);
}

static inline void transcode_and_read(struct format *const *formats, size_t n_formats,
				      const void *pages, size_t size, size_t page_bytes)
{
	static const char header_page[] = "field: u64 timestamp; offset:0; size:8;\n"
					  "field: local_t commit; offset:8; size:8;\n"
					  "field: char data; offset:16; size:4080;\n";

	_cleanup_(catalog_freep) struct catalog *catalog = catalog_new();
	_cleanup_(kernel_names_freep) struct kernel_names *names = kernel_names_new_recorded(
		"x86_64", "0000000000000100 T a\n0000000000010000 T _etext\n",
		"0x100 : \"%s %d\"\n");
	_cleanup_(plan_set_freep) struct plan_set *plans = NULL;
	if (plan_set_new(header_page, strlen(header_page), catalog, names, &plans, NULL) < 0)
		abort();
	for (size_t i = 0; i < n_formats; i++)
		if (plan_set_add(plans, formats[i], 0, NULL) < 0)
			return;

	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	struct checking_sink sink = { .sink.put = check_chunk, .catalog = catalog };
	_cleanup_(transcoder_freep) struct transcoder *transcoder =
		transcoder_new(&(struct transcoder_setup){
			.plans = plans,
			.compression = TRACEDD__COMPRESSION__COMPRESSION_NONE,
			.sink = &sink.sink,
			.page_bytes = page_bytes,
		});
	transcoder_feed(transcoder, codec, pages, size);
	transcoder_flush(transcoder, codec);
}
