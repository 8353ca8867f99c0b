#include "common/trace/perfetto_import.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/ftrace/perfetto_ftrace.h"
#include "common/trace/perfetto_packets.h"
#include "common/trace/perfetto_tasks.h"
#include "common/trace/trace_layout.h"
#include "common/trace/trace_writer.h"
#include "protos/perfetto.pb-c.h"

/* The recorder writes its clocks and system information first. */
#define OPENING_PACKETS_MAX 1000

struct import {
	struct chunk_sink sink;
	struct trace_writer *writer;
	struct catalog *catalog;
	struct perfetto_ftrace *events;
	struct perfetto_tasks tasks;
	uint64_t last_ns;
	int result; /* of the sink */
	struct error *err;
};

static void import_deinit(struct import *import)
{
	perfetto_ftrace_free(import->events);
	catalog_free(import->catalog);
	trace_writer_free(import->writer);
	perfetto_tasks_deinit(&import->tasks);
}

static bool is_of_first_machine(struct reader packet)
{
	struct wire_field field;
	return !packet_find(packet, PACKET_MACHINE_ID, &field) || field.value == 0;
}

static int read_opening(int fd, uint64_t file_bytes, Tracedd__Clocks *clocks,
			Perfetto__SystemInfo **system, struct error *err)
{
	_cleanup_(perfetto_packets_deinit) struct perfetto_packets packets = { fd, file_bytes };
	bool has_clocks = false;
	for (size_t n = 0; n < OPENING_PACKETS_MAX && !(has_clocks && *system); n++) {
		struct reader packet;
		struct wire_field field;
		int r = perfetto_packets_next(&packets, &packet, err);
		if (r <= 0)
			return r == -EBADMSG && !has_clocks ? -ENOMSG : r;
		if (!is_of_first_machine(packet))
			continue;
		if (!has_clocks && packet_find(packet, PACKET_CLOCK_SNAPSHOT, &field))
			has_clocks = trace_get_clocks(field.bytes, clocks);
		if (!*system && packet_find(packet, PACKET_SYSTEM_INFO, &field))
			*system = perfetto__system_info__unpack(NULL, reader_left(&field.bytes),
								field.bytes.at);
	}
	return 0;
}

static int start_writing(struct import *import, int fd, uint64_t file_bytes, int output_fd,
			 struct error *err)
{
	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
	_cleanup_message_ Perfetto__SystemInfo *system = NULL;
	int r = read_opening(fd, file_bytes, &clocks, &system, err);
	if (r < 0)
		return r;

	Tracedd__Host host = TRACEDD__HOST__INIT;
	Tracedd__Header header = TRACEDD__HEADER__INIT;
	header.tracer = "perfetto";
	header.reason = "import";
	header.host = &host;
	header.clocks = &clocks;
	if (system) {
		char *version = system->tracing_service_version;
		header.tracer_version = version && text_after(version, "Perfetto ")
						? version + strlen("Perfetto ")
						: version;
		host.hostname = system->machine_name;
		host.n_cpus = system->num_cpus;
		host.page_bytes = system->page_size;
	}
	if (system && system->utsname) {
		host.kernel_release = system->utsname->release;
		host.kernel_version = system->utsname->version;
		host.machine = system->utsname->machine;
	}
	return trace_writer_new(output_fd, &header, &import->writer, err);
}

static void take_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	struct import *import = container_of(sink, struct import, sink);
	perfetto_tasks_add_notes(&import->tasks, chunk->notes, chunk->n_notes);
	if (import->result >= 0)
		import->result = trace_writer_add(import->writer, &chunk->info, chunk->bytes,
						  chunk->size, import->err);
	chunk_free(chunk);
}

static int take_packet(struct import *import, struct reader packet, struct error *err)
{
	if (!is_of_first_machine(packet))
		return 0;
	struct wire_field field, time;
	if (packet_find(packet, PACKET_PROCESS_TREE, &field)) {
		if (packet_find(packet, PACKET_TIMESTAMP, &time))
			import->last_ns = time.value;
		perfetto_tasks_add_tree(&import->tasks, import->last_ns, field.bytes);
	}
	int r = perfetto_ftrace_add_packet(import->events, trace_writer_codec(import->writer),
					   packet, err);
	return r < 0 ? r : import->result;
}

/* A trace that was cut short gets no footer, and so reads as one. */
static int finish(struct import *import, bool truncated, struct error *err)
{
	perfetto_ftrace_finish(import->events, trace_writer_codec(import->writer));
	if (import->result < 0)
		return import->result;
	if (trace_writer_totals(import->writer)->n_events == 0)
		return -ENOMSG;
	uint64_t n_unknown = perfetto_ftrace_count_unknown(import->events);
	if (n_unknown)
		log_warning(
			"%llu events of Perfetto's trace are of unknown types, and are left out",
			(unsigned long long)n_unknown);

	_cleanup_buffer_ struct buffer meta = { 0 };
	catalog_put_packets(import->catalog, &meta);
	int r = perfetto_tasks_put_packets(&import->tasks, &meta, err);
	if (r >= 0)
		r = trace_writer_add_meta(import->writer, meta.data, meta.size, err);
	if (r < 0)
		return r;
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	return truncated ? trace_writer_flush(import->writer, err)
			 : trace_writer_finish(import->writer, &closing, err);
}

int perfetto_import(int fd, uint64_t file_bytes, int output_fd, struct error *err)
{
	_cleanup_(import_deinit) struct import import = { .sink.put = take_chunk, .err = err };
	int r = start_writing(&import, fd, file_bytes, output_fd, err);
	if (r < 0)
		return r;
	import.catalog = catalog_new();
	if (import.catalog)
		import.events = perfetto_ftrace_new(
			import.catalog, TRACEDD__COMPRESSION__COMPRESSION_ZSTD, &import.sink);
	if (!import.events)
		return error_no_memory(err);

	_cleanup_(perfetto_packets_deinit) struct perfetto_packets packets = { fd, file_bytes };
	for (struct reader packet; (r = perfetto_packets_next(&packets, &packet, err)) > 0;) {
		r = take_packet(&import, packet, err);
		if (r < 0)
			return error_prefix(err, r, "near byte %llu",
					    (unsigned long long)packets.offset);
	}
	return r < 0 ? r : finish(&import, packets.truncated, err);
}
