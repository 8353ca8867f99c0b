#include "client/import/dat_file.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/base/cpu_set.h"
#include "common/base/text.h"
#include "common/chunk/packet.h"
#include "common/trace/file_kind.h"

#define MAGIC "\x17\x08\x44tracing"
#define SECTION_IS_PACKED 1
#define PAGE_MIN_BYTES 64
#define READ_BYTES (256 * KIB)

/* A section has the number of the option that points to it. */
enum option {
	OPTION_DONE = 0,
	OPTION_DATE = 1,
	OPTION_CPU_STATS = 2,
	OPTION_BUFFER = 3,
	OPTION_TRACE_CLOCK = 4,
	OPTION_UNAME = 5,
	OPTION_OFFSET = 7,
	OPTION_CPU_COUNT = 8,
	OPTION_TIME_SHIFT = 12,
	OPTION_TSC_TO_NS = 14,
	OPTION_HEADERS = 16,
	OPTION_FTRACE_FORMATS = 17,
	OPTION_EVENT_FORMATS = 18,
	OPTION_KALLSYMS = 19,
	OPTION_PRINTK_FORMATS = 20,
	OPTION_CMDLINES = 21,
	OPTION_LATENCY_TEXT = 22,
};

struct parser {
	struct dat_file *file;
	unsigned version;
	size_t formats_capacity, streams_capacity, n_options;
	uint64_t section_at[OPTION_CMDLINES + 1];
	char clock[sizeof(((struct dat_stream *)NULL)->clock)];
	struct buffer stats; /* the texts of all OPTION_CPU_STATS */
};

static struct dat_input whole_file(const struct dat_file *file, struct error *err)
{
	return (struct dat_input){
		.fd = file->fd, .end = file->size, .part = "the header", .err = err
	};
}

static void read_sized(struct dat_input *in, size_t size_bytes, struct buffer *out)
{
	dat_input_block(in, dat_input_uint(in, size_bytes), out);
}

/* One unreadable format does not stop the others. */
static void read_formats(struct parser *p, struct dat_input *in, const char *group)
{
	struct dat_file *file = p->file;
	_cleanup_buffer_ struct buffer text = { 0 };

	for (uint64_t n = dat_input_uint(in, 4); n > 0 && in->code == 0; n--) {
		uint64_t at = dat_input_file_offset(in);
		if (file->n_formats + file->n_bad_formats >= DAT_FORMATS_MAX)
			dat_input_fail(in, in->at, "there are over %d formats", DAT_FORMATS_MAX);
		read_sized(in, 8, &text);
		if (!array_reserve(file->formats, p->formats_capacity, file->n_formats + 1))
			dat_input_no_memory(in);
		if (in->code < 0)
			return;

		struct error *why = file->n_bad_formats == 0 ? &file->first_bad_format : NULL;
		if (format_parse(group, buffer_text(&text), text.size,
				 &file->formats[file->n_formats], why) >= 0)
			file->n_formats++;
		else if (file->n_bad_formats++ == 0)
			error_prepend(why, "at offset %" PRIu64, at);
	}
}

static const char *const section_names[] = {
	[OPTION_DONE] = "the options",
	[OPTION_BUFFER] = "an instance's data",
	[OPTION_HEADERS] = "the page layout",
	[OPTION_FTRACE_FORMATS] = "ftrace's own formats",
	[OPTION_EVENT_FORMATS] = "the event formats",
	[OPTION_KALLSYMS] = "the kernel's symbols",
	[OPTION_PRINTK_FORMATS] = "the kernel's strings",
	[OPTION_CMDLINES] = "the thread names",
};

/* Version 6 has these in this order; version 7 has each in a section. */
static void read_description(struct parser *p, struct dat_input *in, enum option which)
{
	in->part = section_names[which];

	if (which == OPTION_HEADERS) {
		_cleanup_buffer_ struct buffer header_event = { 0 };
		p->file->header_page_offset = dat_input_file_offset(in);
		dat_input_expect(in, "header_page");
		read_sized(in, 8, &p->file->header_page);
		dat_input_expect(in, "header_event");
		read_sized(in, 8, &header_event);
	} else if (which == OPTION_FTRACE_FORMATS) {
		read_formats(p, in, "ftrace");
	} else if (which == OPTION_EVENT_FORMATS) {
		for (uint64_t n = dat_input_uint(in, 4); n > 0 && in->code == 0; n--) {
			char group[DAT_NAME_BYTES];
			dat_input_string(in, group, sizeof(group));
			read_formats(p, in, group);
		}
	} else if (which == OPTION_KALLSYMS) {
		read_sized(in, 4, &p->file->kallsyms);
	} else if (which == OPTION_PRINTK_FORMATS) {
		read_sized(in, 4, &p->file->printk_formats);
	} else {
		read_sized(in, 8, &p->file->saved_cmdlines);
	}
}

/* Moves to a section's content, and says whether that is compressed. */
static bool enter_section(struct dat_input *in, enum option which, uint64_t offset)
{
	dat_input_seek(in, offset, section_names[which]);
	if (dat_input_uint(in, 2) != which)
		dat_input_fail(in, offset, "another kind of section stands there");
	bool is_packed = dat_input_uint(in, 2) & SECTION_IS_PACKED;
	dat_input_uint(in, 4); /* its description */
	dat_input_uint(in, 8); /* its size */
	return is_packed;
}

/* An input over the section's content, which `unpacked` may have to hold. */
static struct dat_input open_section(const struct dat_file *file, enum option which,
				     uint64_t offset, struct buffer *unpacked, struct error *err)
{
	struct dat_input in = whole_file(file, err);
	if (enter_section(&in, which, offset)) {
		dat_input_packed_block(&in, file->compression, unpacked);
		in.unpacked = (const uint8_t *)buffer_text(unpacked);
		in.packed_at = offset;
		in.at = 0;
		in.end = unpacked->size;
	}
	return in;
}

/* Reads the offset and size of a CPU's data. */
static void add_stream(struct parser *p, struct dat_input *in, struct dat_stream stream)
{
	struct dat_file *file = p->file;
	uint64_t at = in->at;
	stream.offset = dat_input_uint(in, 8);
	stream.size = dat_input_uint(in, 8);
	if (stream.size == 0)
		return;

	if (stream.cpu >= CPUS_MAX)
		dat_input_fail(in, at, "CPU %" PRIu32 " is past the limit of %d", stream.cpu,
			       CPUS_MAX - 1);
	else if (stream.page_bytes < PAGE_MIN_BYTES || stream.page_bytes > DAT_PAGE_MAX_BYTES)
		dat_input_fail(in, at, "a page cannot have %" PRIu32 " bytes", stream.page_bytes);
	else if (file->n_streams >= DAT_STREAMS_MAX)
		dat_input_fail(in, at, "there are over %d buffers", DAT_STREAMS_MAX);
	else if (!array_reserve(file->streams, p->streams_capacity, file->n_streams + 1))
		dat_input_no_memory(in);
	if (in->code < 0)
		return;
	file->streams[file->n_streams++] = stream;
	file->n_cpus = MAX(file->n_cpus, stream.cpu + 1);
}

static int refuse_latency_text(struct dat_input *in)
{
	if (in->code == 0)
		in->code = error_say(in->err, -EOPNOTSUPP,
				     "it holds a latency tracer's text, not events; read it with "
				     "trace-cmd report");
	return in->code;
}

static void read_v6_buffer(struct parser *p, struct dat_input *in, struct dat_stream stream)
{
	in->part = "the list of CPUs";
	stream.page_bytes = p->file->page_bytes;
	dat_input_expect(in, "flyrecord");
	for (uint32_t n_cpus = p->file->n_cpus; stream.cpu < n_cpus && in->code == 0; stream.cpu++)
		add_stream(p, in, stream);
}

static void read_buffer_option(struct parser *p, struct dat_input *in)
{
	struct dat_stream stream = { 0 };
	uint64_t offset = dat_input_uint(in, 8);
	dat_input_string(in, stream.instance, sizeof(stream.instance));
	if (in->code < 0)
		return;

	struct dat_input data = whole_file(p->file, in->err);
	if (p->version == 6) {
		dat_input_seek(&data, offset, section_names[OPTION_BUFFER]);
		read_v6_buffer(p, &data, stream);
		in->code = data.code;
		return;
	}

	dat_input_string(in, stream.clock, sizeof(stream.clock));
	stream.page_bytes = (uint32_t)dat_input_uint(in, 4);
	uint64_t n_cpus = dat_input_uint(in, 4);
	if (n_cpus > 0) {
		stream.is_packed = enter_section(&data, OPTION_BUFFER, offset);
		in->code = data.code;
	}
	for (; n_cpus > 0 && in->code == 0; n_cpus--) {
		stream.cpu = (uint32_t)dat_input_uint(in, 4);
		add_stream(p, in, stream);
	}
}

static void read_cpu_count(struct parser *p, struct dat_input *in)
{
	uint64_t at = in->at, n_cpus = dat_input_uint(in, 4);
	if (n_cpus > 8 * CPUS_MAX)
		dat_input_fail(in, at, "no machine has %" PRIu64 " CPUs", n_cpus);
	else
		p->file->n_cpus = MAX(p->file->n_cpus, (uint32_t)n_cpus);
}

static void read_text_option(struct parser *p, struct dat_input *in, enum option which)
{
	_cleanup_buffer_ struct buffer content = { 0 };
	dat_input_block(in, in->end - in->at, &content);
	const char *text = buffer_text(&content), *chosen = strchr(text, '[');

	if (which == OPTION_DATE)
		p->file->date_ns += strtoull(text, NULL, 0) * NS_PER_US;
	else if (which == OPTION_OFFSET)
		p->file->offset_ns += strtoull(text, NULL, 0);
	else if (which == OPTION_CPU_STATS && p->stats.size < DAT_BLOCK_MAX_BYTES)
		buffer_printf(&p->stats, "%s\n", text);
	else if (which == OPTION_UNAME && p->file->uname.size == 0)
		buffer_put_text(&p->file->uname, text);
	else if (which == OPTION_TRACE_CLOCK && chosen)
		snprintf(p->clock, sizeof(p->clock), "%.*s", (int)strcspn(chosen + 1, "]"),
			 chosen + 1);
}

/* `in` ends where the option does. Unknown options are passed over. */
static void read_option(struct parser *p, struct dat_input *in, uint64_t which)
{
	switch (which) {
	case OPTION_DATE:
	case OPTION_OFFSET:
	case OPTION_CPU_STATS:
	case OPTION_UNAME:
	case OPTION_TRACE_CLOCK:
		read_text_option(p, in, which);
		break;
	case OPTION_BUFFER:
		read_buffer_option(p, in);
		break;
	case OPTION_CPU_COUNT:
		read_cpu_count(p, in);
		break;
	case OPTION_TIME_SHIFT:
		p->file->is_synchronized_guest = true;
		break;
	case OPTION_TSC_TO_NS:
		p->file->tsc_multiplier = (uint32_t)dat_input_uint(in, 4);
		p->file->tsc_shift = (uint32_t)dat_input_uint(in, 4);
		if (p->file->tsc_shift > 32)
			dat_input_fail(in, in->at - 4, "the clock's shift is too large");
		break;
	case OPTION_HEADERS ... OPTION_CMDLINES:
		p->section_at[which] = dat_input_uint(in, 8);
		break;
	case OPTION_LATENCY_TEXT:
		refuse_latency_text(in);
		break;
	default:
		break;
	}
}

/* Reads up to and including the number of OPTION_DONE. */
static void read_options(struct parser *p, struct dat_input *in)
{
	in->part = section_names[OPTION_DONE];
	while (in->code == 0) {
		if (++p->n_options > DAT_OPTIONS_MAX)
			dat_input_fail(in, in->at, "there are over %d options", DAT_OPTIONS_MAX);
		uint64_t which = dat_input_uint(in, 2);
		if (which == OPTION_DONE)
			return;
		uint64_t size = dat_input_uint(in, 4);
		if (!dat_input_has(in, size))
			return;

		struct dat_input option = *in;
		in->at = option.end = in->at + size;
		read_option(p, &option, which);
		in->code = option.code;
	}
}

/* Moves past `word` and its NUL, if they come next. */
static bool take_word(struct dat_input *in, const char word[static 10])
{
	char found[10];
	struct dat_input ahead = *in;
	dat_input_read(&ahead, found, sizeof(found));
	if (ahead.code == 0 && memcmp(found, word, sizeof(found)) != 0)
		return false;
	*in = ahead;
	return in->code == 0;
}

static int read_v6(struct parser *p, struct dat_input *in)
{
	for (enum option which = OPTION_HEADERS; which <= OPTION_CMDLINES; which++)
		read_description(p, in, which);

	in->part = "the list of CPUs";
	read_cpu_count(p, in);
	if (take_word(in, "options  "))
		read_options(p, in);
	if (take_word(in, "latency  "))
		return refuse_latency_text(in);
	read_v6_buffer(p, in, (struct dat_stream){ 0 });
	return in->code;
}

static int read_compression(struct dat_file *file, struct dat_input *in)
{
	char name[64], version[64], shown[256];
	uint64_t at = in->at;
	dat_input_string(in, name, sizeof(name));
	dat_input_string(in, version, sizeof(version));

	if (text_equal(name, "zstd"))
		file->compression = DAT_ZSTD;
	else if (text_equal(name, "zlib"))
		file->compression = DAT_ZLIB;
	else if (!text_equal(name, "none"))
		dat_input_fail(in, at, "'%s' is none of zstd, zlib and none",
			       text_escape_into(shown, sizeof(shown), name, strlen(name)));
	return in->code;
}

static int read_v7(struct parser *p, struct dat_input *in)
{
	_cleanup_buffer_ struct buffer unpacked = { 0 };
	read_compression(p->file, in);
	uint64_t offset = dat_input_uint(in, 8);
	if (offset == 0)
		return dat_input_fail(in, in->at - 8, "trace-cmd did not finish the file");

	while (offset != 0) {
		struct dat_input options =
			open_section(p->file, OPTION_DONE, offset, &unpacked, in->err);
		read_options(p, &options);
		dat_input_uint(&options, 4);
		uint64_t next = dat_input_uint(&options, 8);
		if (next != 0 && next <= offset)
			dat_input_fail(&options, options.at - 8, "they lead back to earlier ones");
		if (options.code < 0)
			return options.code;
		offset = next;
	}

	for (enum option which = OPTION_HEADERS; which <= OPTION_CMDLINES; which++) {
		if (p->section_at[which] == 0)
			continue;
		struct dat_input section =
			open_section(p->file, which, p->section_at[which], &unpacked, in->err);
		read_description(p, &section, which);
		if (section.code < 0)
			return section.code;
	}
	return 0;
}

static int refuse_other_file(struct dat_input *in, char first_byte)
{
	const char *advice = file_kind_advice(in->fd);
	if (!advice && first_byte == WIRE_KEY(TRACE_PACKET, WIRE_BYTES))
		advice =
			"it looks like a trace of tracedd or Perfetto, which needs no import; give "
			"it to `tracectl info` or any other command as it is";
	return error_say(in->err, -EBADMSG, "%s",
			 advice
				 ?: "it is not a trace.dat: trace-cmd's signature is missing at "
				    "offset 0; give the file that `trace-cmd record` wrote");
}

static int read_start(struct parser *p, struct dat_input *in)
{
	char magic[sizeof(MAGIC) - 1] = { 0 }, version[16];
	dat_input_read(in, magic, MIN(sizeof(magic), in->end));
	if (in->code < 0)
		return in->code;
	if (memcmp(magic, MAGIC, sizeof(magic)) != 0)
		return refuse_other_file(in, magic[0]);

	dat_input_string(in, version, sizeof(version));
	bool is_big_endian = dat_input_uint(in, 1);
	dat_input_uint(in,
		       1); /* the size of trace-cmd's own long, which need not be the kernel's */
	p->file->page_bytes = (uint32_t)dat_input_uint(in, 4);
	if (in->code < 0)
		return in->code;

	if (!text_equal(version, "6") && !text_equal(version, "7"))
		return error_say(in->err, -EOPNOTSUPP,
				 "the version at offset %zu is neither 6 nor 7; trace-cmd convert "
				 "may be able to change that",
				 sizeof(magic));
	if (is_big_endian)
		return error_say(in->err, -EOPNOTSUPP,
				 "offset %zu marks it as big-endian, which is not supported",
				 sizeof(magic) + 2);
	p->version = (unsigned)(version[0] - '0');
	return 0;
}

static struct dat_stream *find_stream(struct dat_file *file, const char *instance, uint64_t cpu)
{
	for (size_t i = 0; i < file->n_streams; i++)
		if (file->streams[i].cpu == cpu && text_equal(file->streams[i].instance, instance))
			return &file->streams[i];
	return NULL;
}

/* The kernel's per_cpu/cpuN/stats, each behind "CPU: N"; an instance's behind "Buffer: NAME". */
static void apply_stats(struct dat_file *file, char *text)
{
	const char *instance = "";
	struct dat_stream *stream = NULL;

	while (text) {
		char *value = strsep(&text, "\n"), *key = strsep(&value, ":");
		if (!value)
			continue;
		value = text_trim(value);
		uint64_t n;
		if (text_equal(key, "Buffer"))
			instance = value;
		else if (!text_to_uint(value, UINT64_MAX / 4, &n))
			continue;
		else if (text_equal(key, "CPU"))
			stream = find_stream(file, instance, n);
		else if (stream && text_equal(key, "overrun"))
			stream->n_overrun = n;
		else if (stream &&
			 (text_equal(key, "commit overrun") || text_equal(key, "dropped events")))
			stream->n_dropped += n;
	}
}

static int parse(struct parser *p, struct error *err)
{
	struct dat_file *file = p->file;
	struct dat_input in = whole_file(file, err);
	int r = read_start(p, &in);
	if (r >= 0)
		r = p->version == 6 ? read_v6(p, &in) : read_v7(p, &in);
	if (r < 0)
		return r;

	if (*buffer_text(&p->stats))
		apply_stats(file, (char *)p->stats.data);
	for (size_t i = 0; i < file->n_streams; i++)
		if (!file->streams[i].clock[0] && !file->streams[i].instance[0])
			text_copy(file->streams[i].clock, sizeof(p->clock), p->clock);
	return p->stats.failed || file->uname.failed ? error_no_memory(err) : 0;
}

int dat_file_open(int fd, struct dat_file **ret, struct error *err)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_set(err, -errno, "examining it");
	if (S_ISDIR(status.st_mode))
		return error_say(err, -EISDIR, "it is a directory; name the trace.dat in it");
	if (!S_ISREG(status.st_mode))
		return error_say(err, -ESPIPE,
				 "not a regular file; a trace.dat is not read in order, so save it "
				 "to one first");

	_cleanup_(dat_file_freep) struct dat_file *file = calloc(1, sizeof(*file));
	if (!file)
		return error_no_memory(err);
	file->fd = fd;
	file->size = (uint64_t)status.st_size;

	struct parser p = { .file = file };
	int r = parse(&p, err);
	buffer_deinit(&p.stats);
	if (r < 0)
		return r;
	*ret = take_ptr(file);
	return 0;
}

void dat_file_free(struct dat_file *file)
{
	if (!file)
		return;
	buffer_deinit(&file->header_page);
	buffer_deinit(&file->kallsyms);
	buffer_deinit(&file->printk_formats);
	buffer_deinit(&file->saved_cmdlines);
	buffer_deinit(&file->uname);
	for (size_t i = 0; i < file->n_formats; i++)
		format_free(file->formats[i]);
	free(file->formats);
	free(file->streams);
	free(file);
}

int dat_file_read_pages(const struct dat_file *file, const struct dat_stream *stream,
			dat_page_handler *handle, void *userdata, struct error *err)
{
	char part[32];
	snprintf(part, sizeof(part), "the data of CPU %" PRIu32, stream->cpu);
	struct dat_input in = whole_file(file, err);
	dat_input_seek(&in, stream->offset, part);

	/* Counts blocks if the stream is compressed, and otherwise bytes. */
	uint64_t left = stream->is_packed ? dat_input_uint(&in, 4) : stream->size;
	if (!stream->is_packed && left > in.end - in.at)
		dat_input_fail(&in, in.end, "the file ends there; was it cut short?");

	_cleanup_buffer_ struct buffer pages = { 0 };
	while (left > 0 && in.code == 0) {
		uint64_t at = in.at,
			 most = MAX(READ_BYTES / stream->page_bytes, 1) * stream->page_bytes;
		if (stream->is_packed)
			dat_input_packed_block(&in, file->compression, &pages);
		else
			dat_input_block(&in, MIN(left, most), &pages);
		left -= stream->is_packed ? 1 : pages.size;
		if (pages.size % stream->page_bytes != 0)
			dat_input_fail(&in, at, "it does not consist of whole pages");

		for (size_t i = 0; i < pages.size && in.code == 0; i += stream->page_bytes)
			in.code = handle(userdata, pages.data + i, stream->is_packed ? at : at + i,
					 err);
	}
	return in.code;
}
