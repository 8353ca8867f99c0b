#include "common/trace/perfetto_import.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/ftrace/perfetto_ftrace.h"
#include "common/trace/buffer_merge.h"
#include "common/trace/perfetto_packets.h"
#include "common/trace/perfetto_survey.h"
#include "common/trace/perfetto_tasks.h"
#include "common/trace/trace_layout.h"

#define COMPRESSION TRACEDD__COMPRESSION__COMPRESSION_ZSTD

/* An ftrace data source, which has a sequence of packets to itself. */
struct data_source {
	struct chunk_sink sink;
	struct import *import;
	uint64_t sequence;
	struct perfetto_ftrace *events;
};

struct import {
	struct perfetto_survey survey;
	struct trace_writer *writer;
	struct catalog *catalog;
	struct data_source sources[MERGE_BUFFERS_PER_CPU_MAX];
	size_t n_sources;
	struct buffer_merge *merge; /* if there are several sources */
	struct buffer clocks; /* the packet of the latest snapshot */
	struct perfetto_tasks tasks;
	uint64_t last_ns;
	int result; /* of the sinks */
	struct error *err;
};

static void import_deinit(struct import *import)
{
	for (size_t i = 0; i < import->n_sources; i++)
		perfetto_ftrace_free(import->sources[i].events);
	buffer_merge_free(import->merge);
	buffer_deinit(&import->clocks);
	catalog_free(import->catalog);
	trace_writer_free(import->writer);
	perfetto_tasks_deinit(&import->tasks);
	perfetto_survey_deinit(&import->survey);
}

static size_t list_notes(const struct perfetto_survey *survey, char *notes[static 3])
{
	size_t n = 0;
	if (survey->left_out)
		notes[n++] = survey->left_out;
	if (survey->has_several_sources)
		notes[n++] =
			"the ftrace data sources are merged, and an event that several of them "
			"recorded is kept once";
	if (survey->has_compact_events)
		notes[n++] = "each CPU's first switch and the wakings before it are left out, "
			     "because the recorder does not say which task was running";
	return n;
}

static int start_writing(struct import *import, int output_fd, struct error *err)
{
	const Perfetto__SystemInfo *system = import->survey.system;
	char *notes[3];
	Tracedd__Host host = TRACEDD__HOST__INIT;
	Tracedd__Header header = TRACEDD__HEADER__INIT;
	header.tracer = "perfetto";
	header.reason = "import";
	header.host = &host;
	header.clocks = &import->survey.clocks;
	header.notes = notes;
	header.n_notes = list_notes(&import->survey, notes);
	host.n_cpus = import->survey.n_cpus;
	if (system) {
		char *version = system->tracing_service_version;
		header.tracer_version = version && text_after(version, "Perfetto ")
						? version + strlen("Perfetto ")
						: version;
		host.hostname = system->machine_name;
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
	const struct data_source *source = container_of(sink, struct data_source, sink);
	struct import *import = source->import;
	perfetto_tasks_add_chunk(&import->tasks, chunk);
	if (import->result >= 0 && import->merge)
		import->result =
			buffer_merge_add(import->merge, source->sequence, chunk, import->err);
	else if (import->result >= 0)
		import->result = trace_writer_add(import->writer, &chunk->info, chunk->bytes,
						  chunk->size, import->err);
	chunk_free(chunk);
}

static int give_packet(struct data_source *source, struct reader packet, struct error *err)
{
	struct import *import = source->import;
	int r = perfetto_ftrace_add_packet(source->events, trace_writer_codec(import->writer),
					   packet, err);
	return r < 0 ? r : import->result;
}

static int add_source(struct import *import, uint64_t sequence, struct error *err)
{
	if (import->n_sources == ARRAY_SIZE(import->sources))
		return error_say(err, -E2BIG, "it has more than %zu ftrace data sources",
				 import->n_sources);
	struct data_source *source = &import->sources[import->n_sources];
	*source = (struct data_source){ { take_chunk }, import, sequence };
	source->events = perfetto_ftrace_new(import->catalog, COMPRESSION, &source->sink);
	if (!source->events || import->clocks.failed)
		return error_no_memory(err);
	import->n_sources++;
	if (import->merge)
		perfetto_ftrace_keep_wakings(source->events);
	return give_packet(source, reader_over(import->clocks.data, import->clocks.size), err);
}

static int take_clocks(struct import *import, struct reader snapshot, struct error *err)
{
	struct buffer *packet = &import->clocks;
	buffer_clear(packet);
	wire_put_bytes(packet, PACKET_CLOCK_SNAPSHOT, snapshot.at, reader_left(&snapshot));
	int r = packet->failed ? error_no_memory(err) : 0;
	for (size_t i = 0; i < import->n_sources && r >= 0; i++)
		r = give_packet(&import->sources[i], reader_over(packet->data, packet->size), err);
	return r;
}

static int take_packet(struct import *import, struct reader packet, struct error *err)
{
	if (perfetto_packet_number(packet, PACKET_MACHINE_ID) != 0)
		return 0;
	struct wire_field field;
	if (packet_find(packet, PACKET_CLOCK_SNAPSHOT, &field))
		return take_clocks(import, field.bytes, err);
	if (packet_find(packet, PACKET_PROCESS_TREE, &field)) {
		import->last_ns =
			perfetto_packet_number(packet, PACKET_TIMESTAMP) ?: import->last_ns;
		perfetto_tasks_add_tree(&import->tasks, import->last_ns, field.bytes);
	}

	uint64_t sequence = perfetto_packet_number(packet, PACKET_SEQUENCE_ID);
	size_t at = 0;
	while (at < import->n_sources && import->sources[at].sequence != sequence)
		at++;
	if (at == import->n_sources && !packet_find(packet, PACKET_FTRACE_EVENTS, &field))
		return 0;
	int r = at == import->n_sources ? add_source(import, sequence, err) : 0;
	return r < 0 ? r : give_packet(&import->sources[at], packet, err);
}

static bool has_switches(const struct catalog *catalog)
{
	for (size_t i = 0; i < catalog_count(catalog); i++)
		if (text_equal(catalog_type(catalog, i)->full_name, "sched/sched_switch"))
			return true;
	return false;
}

/* A trace that was cut short gets no footer, and so reads as one. */
static int finish(struct import *import, bool truncated, struct error *err)
{
	uint64_t n_unknown = 0;
	for (size_t i = 0; i < import->n_sources; i++) {
		struct perfetto_ftrace *events = import->sources[i].events;
		perfetto_ftrace_finish(events, trace_writer_codec(import->writer));
		n_unknown += perfetto_ftrace_count_unknown(events);
	}
	if (import->result >= 0 && import->merge)
		import->result = buffer_merge_write(import->merge, import->catalog, COMPRESSION,
						    import->writer, err);
	if (import->result < 0)
		return import->result;
	if (trace_writer_totals(import->writer)->n_events == 0)
		return -ENOMSG;
	if (import->survey.left_out)
		log_warning("%s", import->survey.left_out);
	if (n_unknown)
		log_warning(
			"%llu events of Perfetto's trace are of unknown types, and are left out",
			(unsigned long long)n_unknown);

	_cleanup_buffer_ struct buffer meta = { 0 };
	catalog_put_packets(import->catalog, &meta);
	int r = perfetto_tasks_put_packets(&import->tasks, has_switches(import->catalog), &meta,
					   err);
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
	_cleanup_(import_deinit) struct import import = { .err = err };
	int r = perfetto_survey_init(&import.survey, fd, file_bytes, err);
	if (r >= 0)
		r = start_writing(&import, output_fd, err);
	if (r < 0)
		return r;
	import.catalog = catalog_new();
	if (import.survey.has_several_sources)
		import.merge = buffer_merge_new();
	if (!import.catalog || (import.survey.has_several_sources && !import.merge))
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
