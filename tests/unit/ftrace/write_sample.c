/*
 * Writes a trace of made-up events to stdout, and the count of its events to stderr.
 *
 *   write_sample sched VARIANT FIRST_CHUNK    the bits of VARIANT are the scheduler's options
 *   write_sample kinds                        markers, symbols and awkward generic events
 */
#include "common/base/text.h"
#include "common/trace/trace_writer.h"
#include "tests/unit/ftrace/scheduler.h"

/* clang-format off */
static const char print[] = FORMAT("print", 1,
	FIELD("unsigned long ip", 8, 8, 0)
	FIELD("char buf[]", 16, 0, 0), "\"%ps: %s\", (void *)REC->ip, REC->buf");

#define WORK_FORMAT(name, id) FORMAT(name, id, \
	FIELD("void * work", 8, 8, 0) \
	FIELD("void * function", 16, 8, 0) \
	FIELD("char added[8]", 24, 8, 0), "\"%ps\", REC->function")

static const char arrays[] = FORMAT("arrays", 4,
	FIELD("int numbers[2]", 8, 8, 1)
	FIELD("char name[4]", 16, 4, 0), "\"\"");
/* clang-format on */

static void put_kinds(struct rig *rig)
{
	uint64_t now_ns = 2000;
	rig_add_format(rig, "ftrace", print);
	const char *const markers[] = { "B|7|work\n", "Exiting\n", "C|7|depth|3\n", "C|7|x|1.5",
					"E|7\n" };
	array_foreach(text, markers) {
		struct raw raw = raw_new(1, 7);
		raw_set_text(&raw, 16, *text);
		rig_record(rig, now_ns++, raw.bytes, 32);
	}

	rig_add_format(rig, "workqueue", WORK_FORMAT("workqueue_execute_start", 2));
	rig_add_format(rig, "workqueue", WORK_FORMAT("workqueue_execute_end", 3));
	for (unsigned i = 0; i < 4; i++) {
		struct raw raw = raw_new(2 + i % 2, 7);
		raw_set(&raw, 16, 8, i < 2 ? ADDRESS_ALPHA + 4 : ADDRESS_BETA);
		rig_record(rig, now_ns++, raw.bytes, 32);
		rig_flush(rig);
	}

	rig_add_format(rig, "test", arrays);
	struct raw raw = raw_new(4, 7);
	raw_set(&raw, 8, 8, UINT64_C(0x2ffffffff));
	raw_set_text(&raw, 16, "a\xc3");
	rig_record(rig, now_ns++, raw.bytes, 20);

	_cleanup_buffer_ struct buffer wide = { 0 };
	buffer_put_text(&wide, "name: wide\nID: 5\nformat:\n" COMMON_FIELDS);
	for (unsigned i = 0; i < 40; i++)
		buffer_printf(&wide, "\tfield:u8 f%u;\toffset:%u;\tsize:1;\tsigned:0;\n", i, 8 + i);
	rig_add_format(rig, "test", buffer_text(&wide));
	rig_record(rig, now_ns, raw_new(5, 7).bytes, 48);
	rig_flush(rig);
}

static void write_trace(const struct rig *rig, size_t first_chunk)
{
	Tracedd__Host host = TRACEDD__HOST__INIT;
	host.kernel_release = "6.12.0";
	host.machine = "x86_64";
	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
	clocks.boot_ns = clocks.realtime_ns = clocks.monotonic_ns = clocks.monotonic_raw_ns = 1;
	Tracedd__Header header = TRACEDD__HEADER__INIT;
	header.host = &host;
	header.clocks = &clocks;
	header.start_ns = RIG_START_NS;

	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	_cleanup_buffer_ struct buffer types = { 0 };
	catalog_put_packets(rig->catalog, &types);
	assert_ok(trace_writer_new(STDOUT_FILENO, &header, &writer, &err));
	assert_ok(trace_writer_add_meta(writer, types.data, types.size, &err));
	for (size_t i = first_chunk; i < rig->n_chunks; i++) {
		const struct chunk *chunk = rig->chunks[i];
		assert_ok(trace_writer_add(writer, &chunk->info, chunk->bytes, chunk->size, &err));
	}

	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	closing.end_ns = rig->last_ns + 1;
	assert_ok(trace_writer_finish(writer, &closing, &err));
	fprintf(stderr, "%ju\n", (uintmax_t)trace_writer_totals(writer)->n_events);
}

int main(int argc, char **argv)
{
	_cleanup_(rig_freep) struct rig *rig = rig_new((struct rig_options){ .chunk_bytes = 8192 });
	_cleanup_buffer_ struct buffer lines = { 0 };
	uint64_t bits, first_chunk = 0;

	if (argc == 2 && text_equal(argv[1], "kinds"))
		put_kinds(rig);
	else if (argc == 4 && text_equal(argv[1], "sched") &&
		 text_to_uint(argv[2], SCHEDULER_VARIANTS - 1, &bits) &&
		 text_to_uint(argv[3], SIZE_MAX, &first_chunk))
		scheduler_run(rig, scheduler_variant((unsigned)bits), &lines);
	else
		return 2;

	write_trace(rig, first_chunk);
	return 0;
}
