/* Any datagrams, parted by form feeds: each span that comes out must read back from its packets. */
#include "common/base/text.h"
#include "common/spans/span_packets.h"
#include "daemon/spans/tracker.h"

static bool write_and_read(const struct span_record *record, bool is_heavy, void *userdata)
{
	const struct span *sent = &record->span;
	_cleanup_(span_writer_deinit) struct span_writer writer = { 0 };
	span_writer_add(&writer, sent, (struct span_lives){ 0 });

	struct span_cursor cursor = { reader_over(writer.packets.data, writer.packets.size) };
	struct span read;
	if (!span_cursor_next(&cursor, &read) || read.start_ns != sent->start_ns ||
	    read.end_ns != sent->end_ns || !text_equal(read.name, sent->name) ||
	    !text_equal(read.id, sent->id))
		abort();
	return true;
}

static int32_t translate(int32_t pid, int32_t own_tid, uint64_t *cost)
{
	return own_tid < 4 ? pid + own_tid - 1 : 0;
}

static bool is_alive(int32_t pid, int32_t tid)
{
	return tid % 3;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct tracker *tracker =
		tracker_new((struct tracker_hooks){ write_and_read, translate, is_alive }, 200);
	uint64_t now_ns = NS_PER_S;
	for (struct reader all = reader_over(bytes, size); tracker && reader_left(&all) > 0;) {
		uint8_t who = reader_u8(&all);
		const uint8_t *end = memchr(all.at, '\f', reader_left(&all));
		struct reader one =
			reader_slice(&all, end ? (size_t)(end - all.at) : reader_left(&all));
		reader_u8(&all);

		struct span_sender sender = { 10 + who % 4, who >> 2 & 1, now_ns };
		tracker_take(tracker, &sender, one.at, reader_left(&one), who != 0xff, now_ns);
		now_ns += who & 8 ? 20 * NS_PER_S : NS_PER_MS;
		if (who & 8)
			tracker_sweep(tracker, now_ns);
	}
	tracker_free(tracker);
	return 0;
}
