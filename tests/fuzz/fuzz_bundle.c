/*
 * The packets of a file: as event types, as our own bundles, and as those of Perfetto's recorder.
 */
#include "common/chunk/packet.h"
#include "common/ftrace/perfetto_ftrace.h"
#include "common/ftrace/rewrite.h"
#include "tests/fuzz/transcode.h"

static void read_as_ours(struct reader packets)
{
	_cleanup_(catalog_freep) struct catalog *catalog = catalog_new();
	if (catalog_load(catalog, packets, NULL) < 0)
		return;

	_cleanup_buffer_ struct buffer rewritten = { 0 };
	struct ftrace_rewrite how = { .catalog = catalog, .to_ns = UINT64_MAX };
	struct chunk_info info = { 0 };
	if (ftrace_rewrite(&how, packets, &info, &rewritten, NULL) >= 0)
		read_or_abort(catalog, &rewritten, info.n_events);
}

static void read_as_perfetto(struct reader packets)
{
	_cleanup_(catalog_freep) struct catalog *catalog = catalog_new();
	_cleanup_(chunk_codec_freep) struct chunk_codec *codec = chunk_codec_new();
	struct checking_sink sink = { .sink.put = check_chunk, .catalog = catalog };
	_cleanup_(perfetto_ftrace_freep) struct perfetto_ftrace *reader =
		perfetto_ftrace_new(catalog, TRACEDD__COMPRESSION__COMPRESSION_NONE, &sink.sink);

	for (struct reader packet; packet_next(&packets, &packet);)
		if (perfetto_ftrace_add_packet(reader, codec, packet, NULL) < 0)
			break;
	perfetto_ftrace_finish(reader, codec);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_ours(reader_over(data, size));
	read_as_perfetto(reader_over(data, size));
	return 0;
}
