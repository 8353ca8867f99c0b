#include "client/import/import.h"

#include <inttypes.h>
#include <stdarg.h>

#include "client/import/replay.h"
#include "client/import/task_discovery.h"
#include "common/base/cpu_set.h"
#include "common/base/interner.h"
#include "common/base/text.h"
#include "common/trace/buffer_merge.h"

#define NOTES_MAX 16
#define ABI_CHANGES_MAX (4 * 1024 * 1024)

/* The formats of one reading, compiled. */
struct decoder {
	struct catalog *catalog;
	struct plan_set *plans;
};

struct import {
	struct dat_file *file;
	struct kernel_names *names;
	struct abi_history *abis; /* or NULL; the second reading has all that the first learnt */
	struct chunk_codec *codec;
	Tracedd__Host host; /* its texts point into file->uname */

	/* What the survey found. */
	struct task_discovery *discovery;
	struct replay_counts *counts; /* for each stream */
	struct interner used_events; /* as group/name */
	uint64_t start_ns, end_ns;
	char *notes[NOTES_MAX];
	size_t n_notes;
};

struct survey {
	struct import *import;
	struct event_cursor *cursor;
	struct buffer plain;
	bool *used; /* for each type in the catalog */
};

_printf_(2, 3) static void add_note(struct import *import, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	if (import->n_notes < NOTES_MAX &&
	    vasprintf(&import->notes[import->n_notes], format, arguments) >= 0)
		import->n_notes++;
	va_end(arguments);
}

const char *import_note(const struct import *import, size_t index)
{
	return index < import->n_notes ? import->notes[index] : NULL;
}

static void decoder_deinit(struct decoder *decoder)
{
	plan_set_free(decoder->plans);
	catalog_free(decoder->catalog);
}

static bool is_used(const struct import *import, const char *group, const char *name)
{
	char full_name[1024];
	snprintf(full_name, sizeof(full_name), "%s/%s", group, name);
	return interner_find(&import->used_events, full_name, strlen(full_name));
}

static int decoder_init(struct decoder *decoder, struct import *import, bool only_used,
			struct error *err)
{
	struct dat_file *file = import->file;
	decoder->catalog = catalog_new();
	if (!decoder->catalog)
		return error_no_memory(err);
	int r = plan_set_new(buffer_text(&file->header_page), file->header_page.size,
			     decoder->catalog, import->names, &decoder->plans, err);
	if (r < 0)
		return error_prefix(err, r, "damaged at offset %" PRIu64 ", in the page layout",
				    file->header_page_offset);
	plan_set_use_abis(decoder->plans, import->abis);

	for (size_t i = 0; i < file->n_formats; i++) {
		const struct format *format = file->formats[i];
		if (only_used && !is_used(import, format->group, format->name))
			continue;
		struct error why;
		r = plan_set_add(decoder->plans, format, 0, &why);
		if (r == -ENOMEM)
			return error_no_memory(err);
		if (r < 0 && !only_used && file->n_bad_formats++ == 0)
			file->first_bad_format = why;
	}
	return 0;
}

static void list_instances(const struct dat_file *file, struct buffer *out)
{
	for (size_t i = 0; i < file->n_streams; i++)
		if (i == 0 || !text_equal(file->streams[i].instance, file->streams[i - 1].instance))
			buffer_printf(out, "%s'%s'", i ? ", " : "", file->streams[i].instance);
}

static int select_streams(struct import *import, const char *instance, struct error *err)
{
	struct dat_file *file = import->file;
	_cleanup_buffer_ struct buffer instances = { 0 };
	list_instances(file, &instances);

	size_t n_kept = 0;
	for (size_t i = 0; i < file->n_streams; i++)
		if (!instance || text_equal(file->streams[i].instance, instance))
			file->streams[n_kept++] = file->streams[i];
	if (instance && n_kept == 0)
		return error_say(err, -ENOENT, "no instance '%s' has events; these do: %s",
				 instance, file->n_streams ? buffer_text(&instances) : "none");
	file->n_streams = n_kept;

	if (n_kept > 0 &&
	    !text_equal(file->streams[0].instance, file->streams[n_kept - 1].instance))
		add_note(import,
			 "the instances %.500s are merged, and an event that several recorded is "
			 "kept once; --instance takes only one",
			 buffer_text(&instances));
	return 0;
}

static void describe_host(struct import *import)
{
	struct dat_file *file = import->file;
	Tracedd__Host *host = &import->host;
	tracedd__host__init(host);
	host->n_cpus = MIN(file->n_cpus, CPUS_MAX);
	host->page_bytes = file->page_bytes;

	char *words[4], *rest = *buffer_text(&file->uname) ? (char *)file->uname.data : NULL;
	array_foreach(word, words)
		*word = strsep(&rest, " ");
	if (!words[3]) {
		add_note(import, "the file does not name its kernel, so system calls have no names "
				 "and Perfetto takes task states to be those of Linux 4.4");
		return;
	}
	host->hostname = words[1];
	host->kernel_release = words[2];
	host->machine = words[3];
}

/* The page header's commit word is a long. */
static unsigned kernel_long_bytes(struct dat_file *file)
{
	const char *commit = strstr(buffer_text(&file->header_page), " commit;");
	const char *size = commit ? strstr(commit, "size:") : NULL;
	return size && text_after(size, "size:4;") ? 4 : 8;
}

static int survey_chunk(void *userdata, const struct chunk *chunk, struct error *err)
{
	struct survey *survey = userdata;
	struct import *import = survey->import;
	task_discovery_add_chunk(import->discovery, chunk);

	int r = chunk_open(import->codec, chunk->bytes, chunk->size, &survey->plain, err);
	if (r < 0)
		return r;
	event_cursor_start(survey->cursor, reader_over(survey->plain.data, survey->plain.size));

	const struct event *event;
	while ((r = event_cursor_next(survey->cursor, &event, err)) > 0) {
		import->start_ns = MIN(import->start_ns, event->ts_ns);
		import->end_ns = MAX(import->end_ns, event->ts_ns);
		task_discovery_add_event(import->discovery, event);
		if (!survey->used[event->type->index] &&
		    !interner_text(&import->used_events, event->type->full_name))
			return error_no_memory(err);
		survey->used[event->type->index] = true;
	}
	return r;
}

static int survey_streams(struct import *import, struct error *err)
{
	_cleanup_(decoder_deinit) struct decoder decoder = { 0 };
	int r = decoder_init(&decoder, import, false, err);
	if (r < 0)
		return r;

	_cleanup_(event_cursor_freep) struct event_cursor *cursor =
		event_cursor_new(decoder.catalog);
	_cleanup_free_ bool *used = calloc(catalog_count(decoder.catalog) + 1, sizeof(*used));
	if (!cursor || !used)
		return error_no_memory(err);

	struct survey survey = { .import = import, .cursor = cursor, .used = used };
	struct replay replay = {
		.file = import->file,
		.plans = decoder.plans,
		.codec = import->codec,
		.compression = TRACEDD__COMPRESSION__COMPRESSION_NONE,
		.handle = survey_chunk,
		.userdata = &survey,
	};

	import->start_ns = UINT64_MAX;
	for (size_t i = 0; i < import->file->n_streams && r >= 0; i++) {
		task_discovery_start_stream(import->discovery);
		r = replay_stream(&replay, &import->file->streams[i], NULL, &import->counts[i],
				  err);
	}
	import->start_ns = MIN(import->start_ns, import->end_ns);
	buffer_deinit(&survey.plain);
	return r;
}

static void note_damage(struct import *import)
{
	const struct dat_file *file = import->file;
	uint64_t n_pages = 0, offset = UINT64_MAX;
	for (size_t i = 0; i < file->n_streams; i++) {
		n_pages += import->counts[i].n_damaged_pages;
		if (import->counts[i].n_damaged_pages > 0)
			offset = MIN(offset, import->counts[i].first_damage_offset);
	}

	if (n_pages > 0)
		add_note(import,
			 "damaged pages are marked as gaps: %" PRIu64
			 " of them, the first at offset %" PRIu64,
			 n_pages, offset);
	if (file->n_bad_formats > 0)
		add_note(import, "event formats that could not be read: %zu; the first: %s",
			 file->n_bad_formats, file->first_bad_format.text);
	if (task_discovery_overflowed(import->discovery))
		add_note(import, "there are too many threads to keep all their names");
}

static void note_clocks(struct import *import)
{
	const struct dat_file *file = import->file;
	const char *first = NULL, *other = NULL;
	for (size_t i = 0; i < file->n_streams; i++) {
		const char *clock = file->streams[i].clock;
		if (*clock && !first)
			first = clock;
		else if (*clock && !text_equal(clock, first))
			other = clock;
	}

	if (other)
		add_note(
			import,
			"the instances' clocks, %s and %s, do not line up, so times between them "
			"are "
			"wrong and their common events may appear twice; --instance takes only one",
			first, other);
	if (first && file->tsc_multiplier == 0 &&
	    (strstr(first, "counter") || text_equal(first, "uptime") ||
	     text_equal(first, "x86-tsc") || text_equal(first, "ppc-tb")))
		add_note(import, "the ticks of the %s clock are shown as nanoseconds", first);
	if (file->is_synchronized_guest)
		add_note(import, "times are the guest's own, not shifted to those of its host");
}

int import_new(int dat_fd, const char *instance, struct import **ret, struct error *err)
{
	_cleanup_(import_freep) struct import *import = calloc(1, sizeof(*import));
	if (!import)
		return error_no_memory(err);
	int r = dat_file_open(dat_fd, &import->file, err);
	if (r >= 0)
		r = select_streams(import, instance, err);
	if (r < 0)
		return r;

	struct dat_file *file = import->file;
	describe_host(import);
	import->names =
		kernel_names_new_recorded(import->host.machine, buffer_text(&file->kallsyms),
					  buffer_text(&file->printk_formats));
	buffer_deinit(&file->kallsyms);
	import->codec = chunk_codec_new();
	import->discovery = task_discovery_new();
	import->counts = calloc(file->n_streams + 1, sizeof(*import->counts));
	if (!import->names || !import->codec || !import->discovery || !import->counts)
		return error_no_memory(err);
	kernel_names_set_long_bytes(import->names, kernel_long_bytes(file));
	if (abi_history_is_needed(import->host.machine)) {
		import->abis = abi_history_new(import->host.machine, ABI_CHANGES_MAX);
		if (!import->abis)
			return error_no_memory(err);
	}

	r = survey_streams(import, err);
	if (r < 0)
		return r;
	note_damage(import);
	note_clocks(import);
	if (kernel_names_note(import->names))
		add_note(import, "%s", kernel_names_note(import->names));
	if (import->used_events.n_items == 0)
		add_note(import, "the file holds no events");
	*ret = take_ptr(import);
	return 0;
}

void import_free(struct import *import)
{
	if (!import)
		return;
	for (size_t i = 0; i < import->n_notes; i++)
		free(import->notes[i]);
	interner_deinit(&import->used_events);
	free(import->counts);
	task_discovery_free(import->discovery);
	chunk_codec_free(import->codec);
	kernel_names_free(import->names);
	abi_history_free(import->abis);
	dat_file_free(import->file);
	free(import);
}

/* Without trace-cmd's --date the wall clock is unknown, and reads as the time since 1970. */
static Tracedd__Clocks clocks_at(const struct import *import, uint64_t ts_ns)
{
	Tracedd__Clocks clocks = TRACEDD__CLOCKS__INIT;
	clocks.boot_ns = clocks.monotonic_ns = clocks.monotonic_raw_ns = ts_ns;
	clocks.realtime_ns = ts_ns + import->file->date_ns;
	return clocks;
}

static bool uses_prefix(const struct import *import, const char *prefix)
{
	for (size_t id = 1; id <= import->used_events.n_items; id++)
		if (text_after(interner_get(&import->used_events, id)->bytes, prefix))
			return true;
	return false;
}

static size_t list_sensitive(const struct import *import, char *kinds[static 3])
{
	size_t n = 0;
	if (uses_prefix(import, "raw_syscalls/") || uses_prefix(import, "syscalls/"))
		kinds[n++] = "system calls";
	if (uses_prefix(import, "ftrace/kernel_stack") || uses_prefix(import, "ftrace/user_stack"))
		kinds[n++] = "stacks";
	if (uses_prefix(import, "kprobes/") || uses_prefix(import, "uprobes/") ||
	    uses_prefix(import, "probe"))
		kinds[n++] = "probes";
	return n;
}

static int start_trace(struct import *import, int fd, Tracedd__Compression compression,
		       struct trace_writer **ret, struct error *err)
{
	Tracedd__SessionSpec spec = TRACEDD__SESSION_SPEC__INIT;
	spec.compression = compression;
	Tracedd__Clocks clocks = clocks_at(import, import->start_ns);
	char *sensitive[3];

	Tracedd__Header header = TRACEDD__HEADER__INIT;
	header.host = &import->host;
	header.clocks = &clocks;
	header.spec = &spec;
	header.start_ns = import->start_ns;
	header.end_ns = import->end_ns;
	header.reason = "import";
	header.notes = import->notes;
	header.n_notes = import->n_notes;
	header.sensitive = sensitive;
	header.n_sensitive = list_sensitive(import, sensitive);
	return trace_writer_new(fd, &header, ret, err);
}

static int write_meta(struct import *import, const struct catalog *catalog,
		      struct trace_writer *writer, struct error *err)
{
	_cleanup_buffer_ struct buffer packets = { 0 };
	catalog_put_packets(catalog, &packets);
	int r = task_discovery_put_packets(import->discovery,
					   buffer_text(&import->file->saved_cmdlines),
					   import->start_ns, &packets, err);
	return r < 0 ? r : trace_writer_add_meta(writer, packets.data, packets.size, err);
}

/* The chunks of a CPU that several instances recorded go through the merge. */
struct destination {
	struct trace_writer *writer;
	struct buffer_merge *merge;
	struct cpu_set merged_cpus;
	size_t stream;
};

static int write_chunk(void *userdata, const struct chunk *chunk, struct error *err)
{
	struct destination *to = userdata;
	if (cpu_set_has(&to->merged_cpus, (unsigned)chunk->info.cpu))
		return buffer_merge_add(to->merge, to->stream, chunk, err);
	return trace_writer_add(to->writer, &chunk->info, chunk->bytes, chunk->size, err);
}

static int write_events(struct import *import, const struct decoder *decoder,
			Tracedd__Compression compression, struct trace_writer *writer,
			struct error *err)
{
	const struct dat_file *file = import->file;
	_cleanup_(buffer_merge_freep) struct buffer_merge *merge = buffer_merge_new();
	if (!merge)
		return error_no_memory(err);
	struct destination to = { .writer = writer, .merge = merge };
	struct cpu_set seen = { 0 };
	for (size_t i = 0; i < file->n_streams; i++) {
		uint32_t cpu = file->streams[i].cpu;
		cpu_set_add(cpu_set_has(&seen, cpu) ? &to.merged_cpus : &seen, cpu);
	}

	struct replay replay = {
		.file = file,
		.plans = decoder->plans,
		.codec = import->codec,
		.compression = compression,
		.start_ns = import->start_ns,
		.handle = write_chunk,
		.userdata = &to,
	};
	for (; to.stream < file->n_streams; to.stream++) {
		struct replay_counts counts;
		int r = replay_stream(&replay, &file->streams[to.stream],
				      &import->counts[to.stream], &counts, err);
		if (r < 0)
			return r;
	}
	return buffer_merge_write(merge, decoder->catalog, compression, writer, err);
}

int import_write(struct import *import, int fd, Tracedd__Compression compression,
		 struct trace_totals *ret, struct error *err)
{
	_cleanup_(decoder_deinit) struct decoder decoder = { 0 };
	_cleanup_(trace_writer_freep) struct trace_writer *writer = NULL;
	int r = decoder_init(&decoder, import, true, err);
	if (r >= 0)
		r = start_trace(import, fd, compression, &writer, err);
	if (r >= 0)
		r = write_meta(import, decoder.catalog, writer, err);
	if (r >= 0)
		r = write_events(import, &decoder, compression, writer, err);
	if (r < 0)
		return r;

	Tracedd__Clocks clocks = clocks_at(import, import->end_ns);
	Tracedd__Closing closing = TRACEDD__CLOSING__INIT;
	closing.end_ns = import->end_ns;
	closing.clocks = &clocks;
	r = trace_writer_finish(writer, &closing, err);
	if (r >= 0)
		*ret = *trace_writer_totals(writer);
	return r;
}
