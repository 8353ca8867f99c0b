/*
 * Reads the input as a trace file, ours or Perfetto's: prints its events, and cuts it. Checksums
 * would stop most mutations at the door, so it is also read as the packets of each kind of chunk.
 */
#include <sys/mman.h>

#include "client/events/event_printer.h"
#include "client/export/trace_copy.h"
#include "common/base/file.h"
#include "common/trace/event_stream.h"

static void print_all(const struct trace_file *file)
{
	_cleanup_(event_stream_freep) struct event_stream *stream =
		event_stream_new(file, TIME_RANGE_ALL);
	_cleanup_(event_namer_freep) struct event_namer *namer = event_namer_new(file->tasks);
	_cleanup_(event_printer_deinit) struct event_printer printer = { .file = file };
	assert(stream && namer);

	struct stream_item item;
	while (event_stream_next(stream, &item, NULL) > 0) {
		printer.json = item.event && !printer.json;
		event_printer_put(&printer, &item, event_namer_next(namer, &item));
		buffer_clear(&printer.out);
	}
}

static void read_file(int fd)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	_cleanup_(trace_parts_deinit) struct trace_parts parts = { 0 };
	if (trace_parts_add_file(&parts, path, NULL, NULL) < 0)
		return;
	for (size_t i = 0; i < parts.n_items; i++) {
		print_all(parts.items[i].file);
		struct time_range *range = &parts.items[i].scope.range;
		range->from_ns += (range->to_ns - range->from_ns) / 2;
	}

	_cleanup_close_ int copy = memfd_create("copy", MFD_CLOEXEC);
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	struct trace_totals totals;
	if (trace_copy(&parts, &(struct copy_options){ 0 }, copy, &totals, NULL) >= 0 &&
	    trace_file_open_fd(copy, &file, NULL) >= 0)
		assert(!file->truncated);
}

static int write_as_chunks(int fd, struct reader packets)
{
	Tracedd__Header header = TRACEDD__HEADER__INIT;
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	int r = trace_writer_new(fd, &header, &writer, NULL);
	for (enum chunk_kind kind = CHUNK_META; r >= 0 && kind <= CHUNK_SAMPLES; kind++) {
		struct chunk_info info = { .kind = kind, .start_ns = 1, .end_ns = 2 * NS_PER_S };
		r = trace_writer_add_plain(writer, &info, packets, NULL);
	}
	return r < 0 ? r : trace_writer_finish(writer, &closing, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_close_ int as_file = memfd_create("file", MFD_CLOEXEC);
	if (fd_write_all(as_file, data, size) >= 0)
		read_file(as_file);

	_cleanup_close_ int as_chunks = memfd_create("chunks", MFD_CLOEXEC);
	if (write_as_chunks(as_chunks, reader_over(data, size)) >= 0)
		read_file(as_chunks);
	return 0;
}
