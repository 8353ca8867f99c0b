#include "client/export/trace_copy.h"

#include "client/export/copy_header.h"
#include "client/export/copy_tasks.h"
#include "common/base/id_map.h"
#include "common/base/text.h"
#include "common/chunk/packet.h"

/* Private packets from here on are the clients', and are copied as they are. */
#define FIRST_CLIENT_TAG 20030

const struct option_row compress_options[] = {
	{ .name = "compress",
	  .value = "HOW",
	  .help = "zstd (Perfetto v58 and later), deflate or none; by default as it was" },
	{ 0 },
};

/* The chunks of one kind and CPU, so far. */
struct stream {
	uint64_t end_ns; /* of the parts before this one, excluded */
	uint64_t next_end_ns;
};

/* The copying of one machine. */
struct copy {
	struct trace_writer *writer;
	const struct copy_options *options;
	const struct trace_part *parts;
	size_t n_parts;
	size_t **indexes; /* of each part's types in the first part's catalog */
	struct id_map streams;
	uint64_t end_ns; /* of the parts so far, excluded */
	struct clock_reading last_reading; /* at the end of what has been copied */
	bool has_seam; /* the present part does not simply continue them */
	struct buffer sealed, plain, edited;
};

static void copy_deinit(struct copy *copy)
{
	for (size_t i = 0; copy->indexes && i < copy->n_parts; i++)
		free(copy->indexes[i]);
	free(copy->indexes);
	id_map_foreach(slot, &copy->streams)
		free(slot->value);
	id_map_deinit(&copy->streams);
	buffer_deinit(&copy->sealed);
	buffer_deinit(&copy->plain);
	buffer_deinit(&copy->edited);
}

static bool keeps_numbers(const size_t *indexes, size_t n)
{
	for (size_t i = 0; i < n; i++)
		if (indexes[i] != i)
			return false;
	return true;
}

static int copy_catalog(struct copy *copy, struct error *err)
{
	struct catalog *catalog = copy->parts[0].file->catalog;
	copy->indexes = calloc(copy->n_parts, sizeof(*copy->indexes));
	if (!copy->indexes)
		return error_no_memory(err);

	for (size_t i = 1; i < copy->n_parts; i++) {
		const struct catalog *own = copy->parts[i].file->catalog;
		int r = catalog_merge(catalog, own, &copy->indexes[i], err);
		if (r < 0)
			return r;
		if (copy->parts[i].session == copy->parts[0].session &&
		    keeps_numbers(copy->indexes[i], catalog_count(own)))
			free(take_ptr(copy->indexes[i]));
	}

	buffer_clear(&copy->plain);
	catalog_put_packets(catalog, &copy->plain);
	if (copy->plain.failed)
		return error_no_memory(err);
	return trace_writer_add_meta(copy->writer, copy->plain.data, copy->plain.size, err);
}

/* The header, the catalog and the tasks are written anew. */
static bool is_kept_meta(struct reader packet, struct time_range range)
{
	struct wire_field field;
	if (packet_find(packet, PACKET_CLOCK_SNAPSHOT, &field))
		return packet_find(packet, PACKET_TIMESTAMP, &field) &&
		       time_range_has(range, field.value);
	while (wire_next(&packet, &field))
		if (field.tag >= FIRST_CLIENT_TAG)
			return true;
	return false;
}

static int copy_meta(struct copy *copy, const struct trace_part *part, size_t index,
		     struct error *err)
{
	int r = trace_file_read(part->file, index, trace_writer_codec(copy->writer), &copy->plain,
				err);
	if (r <= 0)
		return r;

	struct time_range range = part->scope.range;
	range.from_ns = MAX(range.from_ns, copy->end_ns);
	/* A later step of the clock tells how a reader may give these times. */
	struct time_range rest = { range.to_ns, UINT64_MAX };
	if (part == &copy->parts[copy->n_parts - 1] &&
	    wall_clock_find_step(trace_file_clock(part->file), rest, &(struct clock_step){ 0 }))
		range.to_ns = UINT64_MAX;
	struct reader packets = reader_over(copy->plain.data, copy->plain.size);
	buffer_clear(&copy->edited);
	for (struct reader packet; packet_next(&packets, &packet);)
		if (is_kept_meta(packet, range))
			wire_put_bytes(&copy->edited, TRACE_PACKET, packet.at,
				       reader_left(&packet));
	if (copy->edited.failed)
		return error_no_memory(err);
	if (copy->edited.size == 0)
		return 0;
	return trace_writer_add_plain(copy->writer, &part->file->chunks[index].info,
				      reader_over(copy->edited.data, copy->edited.size), err);
}

static struct stream *find_stream(struct copy *copy, const struct chunk_info *info)
{
	uint64_t id = (uint64_t)info->kind << 32 | (uint32_t)info->cpu;
	struct stream *stream = id_map_get(&copy->streams, id);
	if (stream)
		return stream;
	stream = calloc(1, sizeof(*stream));
	if (stream && !id_map_put(&copy->streams, id, stream))
		free(take_ptr(stream));
	return stream;
}

/* 1 if the client's version of the chunk was written. */
static int copy_edited(struct copy *copy, const struct trace_file *file,
		       const struct chunk_info *info, struct error *err)
{
	int r = chunk_open(trace_writer_codec(copy->writer), copy->sealed.data, copy->sealed.size,
			   &copy->plain, err);
	if (r < 0)
		return r == -EBADMSG ? 0 : r; /* copying it will leave a gap */

	buffer_clear(&copy->edited);
	r = copy->options->edit(copy->options->userdata, file, info,
				reader_over(copy->plain.data, copy->plain.size), &copy->edited,
				err);
	if (r <= 0)
		return r == -EBADMSG ? 0 : r;
	if (copy->edited.failed)
		return error_no_memory(err);
	r = trace_writer_add_plain(copy->writer, info,
				   reader_over(copy->edited.data, copy->edited.size), err);
	return r < 0 ? r : 1;
}

static bool keep_thread(void *userdata, int32_t tid, uint64_t ts_ns)
{
	const struct trace_part *part = userdata;
	return scope_has_task(&part->scope, tid, task_table_find(part->file->tasks, tid, ts_ns),
			      NULL, ts_ns);
}

/* As under the kernel's own filter, being switched to or woken is part of a thread's story. */
static bool keep_event(void *userdata, const struct event *event)
{
	if (keep_thread(userdata, event->tid, event->ts_ns))
		return true;
	const struct event_type *type = event->type;
	int field = -1;
	if (text_equal(type->name, "sched_switch"))
		field = event_type_field(type, "next_pid");
	else if (text_after(type->name, "sched_wak") || text_equal(type->name, "task_newtask"))
		field = event_type_field(type, "pid");
	return field >= 0 && keep_thread(userdata, (int32_t)event->values[field].i, event->ts_ns);
}

static int copy_gap(struct copy *copy, const struct trace_part *part, const struct chunk_info *info,
		    struct time_range range, struct error *err)
{
	struct gap gap = gap_clip(info->gap, range);
	if (info->cpu != CHUNK_NO_CPU && !cpu_set_has(&part->scope.cpus, (unsigned)info->cpu))
		return 0;
	return trace_writer_add_gap(copy->writer, info->kind, info->cpu, &gap, err);
}

static int copy_chunk(struct copy *copy, size_t part_index, size_t index, struct error *err)
{
	const struct trace_part *part = &copy->parts[part_index];
	const struct chunk_info *info = &part->file->chunks[index].info;
	if (part->file->chunk_states[index] == CHUNK_REPLACED ||
	    (info->kind == CHUNK_META && info->gap.reason != GAP_NONE))
		return copy_gap(copy, part, info, part->scope.range, err);
	if (info->kind == CHUNK_META)
		return copy_meta(copy, part, index, err);
	if (info->cpu != CHUNK_NO_CPU && !cpu_set_has(&part->scope.cpus, (unsigned)info->cpu))
		return 0;

	struct stream *stream = find_stream(copy, info);
	if (!stream)
		return error_no_memory(err);
	struct chunk_change change = {
		.catalog = part->file->catalog,
		.range = trace_part_reach(part),
		.new_catalog = copy->indexes[part_index] ? copy->parts[0].file->catalog : NULL,
		.new_indexes = copy->indexes[part_index],
		.resumed = copy->has_seam && stream->end_ns > 0,
	};
	if (scope_narrows_tasks(&part->scope)) {
		change.keep_event = keep_event;
		change.keep_thread = keep_thread;
		change.userdata = (void *)part;
	}
	if (part->scope.range.from_ns + 1 < copy->end_ns)
		change.range.from_ns = MAX(change.range.from_ns, stream->end_ns);
	if (!time_range_touches(change.range, info->start_ns, info->end_ns))
		return 0;
	stream->next_end_ns = MAX(stream->next_end_ns, MIN(info->end_ns + 1, change.range.to_ns));

	int r = trace_file_read_sealed(part->file, index, &copy->sealed, err);
	bool has_stacks = info->kind == CHUNK_SAMPLES || info->kind == CHUNK_OFF_CPU;
	if (r >= 0 && has_stacks && copy->options->edit &&
	    time_range_has(change.range, info->start_ns) &&
	    time_range_has(change.range, info->end_ns))
		r = copy_edited(copy, part->file, info, err);
	if (r != 0)
		return MIN(r, 0);
	return trace_writer_add_changed(copy->writer, &change, info, copy->sealed.data,
					copy->sealed.size, err);
}

/* The clock may have been set between two files, where neither tells of it. */
static int join_clocks(struct copy *copy, const struct trace_part *part, struct error *err)
{
	if (part->scope.range.to_ns <= copy->end_ns || part->file->n_clocks == 0)
		return 0;
	uint64_t first_ns = MAX(part->scope.range.from_ns, copy->end_ns);
	uint64_t last_ns = part->scope.range.to_ns - 1;
	const struct clock_reading seam[] = {
		copy->last_reading,
		{ first_ns, trace_file_realtime_ns(part->file, first_ns) },
	};
	copy->last_reading =
		(struct clock_reading){ last_ns, trace_file_realtime_ns(part->file, last_ns) };
	if (!seam[0].realtime_ns || clock_readings_agree(seam[0], seam[1], NS_PER_MS))
		return 0;

	_cleanup_buffer_ struct buffer packets = { 0 };
	trace_put_readings((struct wall_clock){ seam, ARRAY_SIZE(seam) }, 0, &packets);
	return packets.failed
		       ? error_no_memory(err)
		       : trace_writer_add_meta(copy->writer, packets.data, packets.size, err);
}

static int copy_part(struct copy *copy, size_t part_index, struct error *err)
{
	const struct trace_part *part = &copy->parts[part_index];
	copy->has_seam =
		part_index > 0 && (part->scope.range.from_ns > copy->end_ns ||
				   part->session != part[-1].session || part[-1].file->truncated);
	int r = join_clocks(copy, part, err);
	if (r >= 0 && part_index > 0 && part->scope.range.from_ns > copy->end_ns) {
		struct gap hole = { .reason = GAP_UNRECORDED,
				    .from_ns = copy->end_ns,
				    .to_ns = part->scope.range.from_ns - 1 };
		r = trace_writer_add_gap(copy->writer, CHUNK_FTRACE, CHUNK_NO_CPU, &hole, err);
	}
	for (size_t i = 0; r >= 0 && i < part->file->n_chunks; i++)
		r = copy_chunk(copy, part_index, i, err);

	for (size_t i = 0; r >= 0 && i < part->file->n_unlisted; i++) {
		/* Where a file was cut short, a later one of its session makes up for it. */
		const struct chunk_info *info = &part->file->unlisted[i];
		struct time_range range = part->scope.range;
		if (info->gap.reason == GAP_TRUNCATED && part_index + 1 < copy->n_parts &&
		    part[1].session == part->session && part[1].scope.range.to_ns >= range.to_ns)
			range.to_ns = MIN(range.to_ns, part[1].scope.range.from_ns);
		r = copy_gap(copy, part, info, range, err);
	}

	copy->end_ns = MAX(copy->end_ns, part->scope.range.to_ns);
	id_map_foreach(slot, &copy->streams) {
		struct stream *stream = slot->value;
		stream->end_ns = stream->next_end_ns;
	}
	return r;
}

static int copy_machine(struct trace_writer *writer, const struct trace_part *parts, size_t n_parts,
			const struct copy_options *options, struct error *err)
{
	_cleanup_(copy_deinit) struct copy copy = {
		.writer = writer,
		.options = options,
		.parts = parts,
		.n_parts = n_parts,
	};
	int r = copy_catalog(&copy, err);
	if (r >= 0)
		r = copy_tasks(writer, parts, n_parts, err);
	for (size_t i = 0; r >= 0 && i < n_parts; i++)
		r = copy_part(&copy, i, err);
	return r;
}

static int choose_compression(const char *how, Tracedd__Compression *compression, struct error *err)
{
	if (!how)
		return 0;
	if (text_equal(how, "zstd"))
		*compression = TRACEDD__COMPRESSION__COMPRESSION_ZSTD;
	else if (text_equal(how, "deflate"))
		*compression = TRACEDD__COMPRESSION__COMPRESSION_DEFLATE;
	else if (text_equal(how, "none"))
		*compression = TRACEDD__COMPRESSION__COMPRESSION_NONE;
	else
		return error_say(err, USAGE_ERROR,
				 "--compress takes zstd, deflate or none, not '%s'", how);
	return 0;
}

/* When the last part ends, on the first machine's clocks. */
static Tracedd__Clocks closing_clocks(const struct trace_parts *parts)
{
	const struct trace_file *first = parts->items[0].file;
	Tracedd__Clocks last = TRACEDD__CLOCKS__INIT;
	for (size_t i = 0; i < parts->n_items; i++) {
		const struct trace_part *part = &parts->items[i];
		Tracedd__Clocks clocks = clocks_at(part->file, part->scope.range.to_ns - 1);
		if (part->machine > 0)
			clocks = clocks_at(first, trace_file_boot_ns(first, clocks.realtime_ns));
		if (clocks.boot_ns >= last.boot_ns)
			last = clocks;
	}
	return last;
}

int trace_copy(struct trace_parts *parts, const struct copy_options *options, int fd,
	       struct trace_totals *ret_totals, struct error *err)
{
	int r = trace_parts_arrange(parts, err);
	if (r < 0)
		return r;
	const struct trace_part *first = parts->items, *end = first + parts->n_items;
	Tracedd__Clocks first_clocks = clocks_at(first->file, first->scope.range.from_ns);
	Tracedd__Compression compression = first->file->header->spec->compression;
	r = choose_compression(options->compress, &compression, err);

	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	for (size_t n; r >= 0 && first < end; first += n) {
		for (n = 1; first + n < end && first[n].machine == first->machine; n++)
			continue;
		_cleanup_(copy_header_deinit) struct copy_header copy = { 0 };
		r = copy_header_init(&copy, first, n, err);
		copy.spec.compression = compression;
		if (options->reason)
			copy.header.reason = (char *)options->reason;

		if (r >= 0 && writer)
			r = trace_writer_add_machine(writer, &copy.header, &first_clocks, err);
		else if (r >= 0)
			r = trace_writer_new(fd, &copy.header, &writer, err);
		if (r >= 0)
			r = copy_machine(writer, first, n, options, err);
	}
	if (r < 0)
		return r;

	Tracedd__Clocks clocks = closing_clocks(parts);
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	closing.end_ns = clocks.boot_ns;
	closing.clocks = &clocks;
	r = trace_writer_finish(writer, &closing, err);
	if (r >= 0)
		*ret_totals = *trace_writer_totals(writer);
	return r;
}

uint64_t trace_copy_duration_ns(const struct trace_parts *parts)
{
	return closing_clocks(parts).boot_ns - parts->items[0].scope.range.from_ns;
}
