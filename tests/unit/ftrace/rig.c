#include "tests/unit/ftrace/rig.h"

#include <inttypes.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define DELTA_BITS 27
#define TYPE_TIME_EXTEND 30
#define SHORT_RECORD_MAX_BYTES 112

static void keep_chunk(struct chunk_sink *sink, struct chunk *chunk)
{
	struct rig *rig = container_of(sink, struct rig, sink);
	assert_true(array_reserve(rig->chunks, rig->capacity, rig->n_chunks + 1));
	rig->chunks[rig->n_chunks++] = chunk;
}

struct rig *rig_new(struct rig_options options)
{
	options.page_bytes = options.page_bytes ?: 4096;
	options.long_bytes = options.long_bytes ?: 8;

	struct rig *rig = calloc(1, sizeof(*rig));
	assert_non_null(rig);
	rig->options = options;
	rig->sink.put = keep_chunk;
	rig->catalog = catalog_new();
	rig->codec = chunk_codec_new();
	rig->names = kernel_names_new_recorded(
		options.long_bytes == 8 ? "x86_64" : "armv7l",
		"ffffffff81000100 T alpha\nffffffff81000200 t beta\nffffffff81000300 T _etext\n",
		"0xffffffff82000000 : \"constant\"\n0xffffffff82000100 : \"n=%d s=%s\"\n");

	unsigned head_bytes = 8 + options.long_bytes;
	buffer_printf(&rig->text,
		      "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
		      "\tfield: local_t commit;\toffset:8;\tsize:%u;\tsigned:1;\n"
		      "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
		      "\tfield: char data;\toffset:%u;\tsize:%zu;\tsigned:0;\n",
		      options.long_bytes, head_bytes, options.page_bytes - head_bytes);
	assert_ok(plan_set_new((char *)rig->text.data, rig->text.size, rig->catalog, rig->names,
			       &rig->plans, &err));

	rig->transcoder = transcoder_new(&(struct transcoder_setup){
		.plans = rig->plans,
		.cpu = RIG_CPU,
		.compression = TRACEDD__COMPRESSION__COMPRESSION_ZSTD,
		.sink = &rig->sink,
		.chunk_bytes = options.chunk_bytes,
		.since_ns = RIG_START_NS,
		.resumed = options.resumed,
		.lifetimes_only = options.lifetimes_only,
		.count_lost = options.count_lost,
	});
	assert_non_null(rig->transcoder);
	return rig;
}

void rig_drop_chunks(struct rig *rig)
{
	while (rig->n_chunks)
		chunk_free(rig->chunks[--rig->n_chunks]);
}

void rig_free(struct rig *rig)
{
	rig_drop_chunks(rig);
	free(rig->chunks);
	transcoder_free(rig->transcoder);
	chunk_codec_free(rig->codec);
	plan_set_free(rig->plans);
	kernel_names_free(rig->names);
	catalog_free(rig->catalog);
	buffer_deinit(&rig->records);
	buffer_deinit(&rig->text);
	free(rig);
}

const struct event_type *rig_add_format(struct rig *rig, const char *group, const char *text)
{
	_cleanup_(format_freep) struct format *format = NULL;
	assert_ok(format_parse(group, text, strlen(text), &format, &err));
	assert_ok(plan_set_add(rig->plans, format, 0, &err));
	return catalog_type(rig->catalog, catalog_count(rig->catalog) - 1);
}

static void put_word(struct rig *rig, uint32_t word)
{
	buffer_put(&rig->records, &word, sizeof(word));
}

void rig_put_header(struct rig *rig, uint32_t type, uint32_t delta, uint32_t word)
{
	put_word(rig, type | delta << 5);
	put_word(rig, word);
}

void rig_end_page(struct rig *rig, uint64_t commit_bits, uint64_t n_lost)
{
	/* Of the exact size, so that the sanitizer sees any read past it. */
	_cleanup_free_ uint8_t *page = calloc(1, rig->options.page_bytes);
	assert_non_null(page);
	size_t long_bytes = rig->options.long_bytes;
	uint64_t commit = rig->records.size | commit_bits;
	memcpy(page, &rig->page_ns, 8);
	memcpy(page + 8, &commit, long_bytes);
	if (n_lost)
		buffer_put(&rig->records, &n_lost, long_bytes);
	assert_true(8 + long_bytes + rig->records.size <= rig->options.page_bytes);
	memcpy(page + 8 + long_bytes, buffer_text(&rig->records), rig->records.size);

	transcoder_feed(rig->transcoder, rig->codec, page, rig->options.page_bytes);
	buffer_clear(&rig->records);
}

void rig_record(struct rig *rig, uint64_t ts_ns, const void *bytes, size_t size)
{
	size_t padded = (size + 3) & ~(size_t)3;
	if (rig->records.size && (16 + rig->records.size + 16 + padded > rig->options.page_bytes ||
				  ts_ns < rig->last_ns))
		rig_end_page(rig, 0, 0);
	if (rig->records.size == 0)
		rig->page_ns = rig->last_ns = ts_ns;

	uint64_t delta = ts_ns - rig->last_ns;
	rig->last_ns = ts_ns;
	if (delta >> DELTA_BITS) {
		rig_put_header(rig, TYPE_TIME_EXTEND, (uint32_t)delta & ((1 << DELTA_BITS) - 1),
			       (uint32_t)(delta >> DELTA_BITS));
		delta = 0;
	}
	if (padded > SHORT_RECORD_MAX_BYTES)
		rig_put_header(rig, 0, (uint32_t)delta, (uint32_t)padded + 4);
	else
		put_word(rig, (uint32_t)(padded / 4 | delta << 5));
	buffer_put(&rig->records, bytes, size);
	buffer_put(&rig->records, "\0\0\0", padded - size);
}

void rig_flush(struct rig *rig)
{
	if (rig->records.size)
		rig_end_page(rig, 0, 0);
	transcoder_flush(rig->transcoder, rig->codec);
}

void rig_open(struct rig *rig, size_t index, struct buffer *plain)
{
	assert_true(index < rig->n_chunks);
	assert_ok(chunk_open(rig->codec, rig->chunks[index]->bytes, rig->chunks[index]->size, plain,
			     &err));
}

static void put_text(const struct value *value, struct buffer *out)
{
	buffer_put_text(out, "\"");
	text_put_escaped(out, value->data, value->n);
	buffer_put_text(out, "\"");
}

static void put_value(const struct value *value, struct buffer *out)
{
	if (value->kind <= VALUE_UINT) {
		buffer_printf(out, value->kind == VALUE_INT ? "%" PRId64 : "%" PRIu64, value->u);
	} else if (value->kind == VALUE_TEXT) {
		put_text(value, out);
	} else if (value->kind == VALUE_BYTES) {
		buffer_put_text(out, "<");
		for (size_t i = 0; i < value->n; i++)
			buffer_printf(out, "%02x", ((const uint8_t *)value->data)[i]);
		buffer_put_text(out, ">");
	} else {
		buffer_put_text(out, "[");
		for (size_t i = 0; i < value->n; i++) {
			buffer_put_text(out, i ? "," : "");
			if (value->kind == VALUE_TEXTS)
				put_text((const struct value *)value->data + i, out);
			else
				buffer_printf(out,
					      value->kind == VALUE_INTS ? "%" PRId64 : "%" PRIu64,
					      ((const uint64_t *)value->data)[i]);
		}
		buffer_put_text(out, "]");
	}
}

void event_put_line(const struct event *event, struct buffer *out)
{
	buffer_printf(out, "%" PRIu64 " tid=%d flags=%u/%u %s", event->ts_ns, event->tid,
		      event->flags, event->preempt_count, event->type->full_name);
	for (size_t i = 0; i < event->type->n_fields; i++) {
		assert_int_equal(event->values[i].kind, event->type->fields[i].kind);
		buffer_printf(out, " %s=", event->type->fields[i].name);
		put_value(&event->values[i], out);
	}
	buffer_put_text(out, "\n");
}

static void put_lines(const struct catalog *catalog, const struct buffer *plain,
		      const struct chunk_info *info, struct buffer *out)
{
	_cleanup_(event_cursor_freep) struct event_cursor *cursor = event_cursor_new(catalog);
	event_cursor_start(cursor, reader_over(plain->data, plain->size));

	uint64_t n_events = 0;
	for (int r;; n_events++) {
		const struct event *event;
		assert_ok(r = event_cursor_next(cursor, &event, &err));
		if (r == 0)
			break;
		event_put_line(event, out);
		if (info) {
			assert_int_equal(event->cpu, info->cpu);
			assert_in_range(event->ts_ns, info->start_ns, info->end_ns);
		}
	}
	if (info)
		assert_int_equal(n_events, info->n_events);
}

void packets_put_lines(const struct catalog *catalog, const struct buffer *plain,
		       struct buffer *out)
{
	put_lines(catalog, plain, NULL, out);
}

const char *rig_text(struct rig *rig)
{
	rig_flush(rig);
	_cleanup_buffer_ struct buffer plain = { 0 };
	_cleanup_(catalog_freep) struct catalog *catalog = catalog_new();
	catalog_put_packets(rig->catalog, &plain);
	assert_ok(catalog_load(catalog, reader_over(plain.data, plain.size), &err));

	buffer_clear(&rig->text);
	for (size_t i = 0; i < rig->n_chunks; i++) {
		const struct chunk_info *info = &rig->chunks[i]->info;
		if (info->gap.reason != GAP_NONE)
			buffer_printf(&rig->text, "%s %" PRIu64 "..%" PRIu64 " lost=%" PRIu64 "\n",
				      gap_reason_name(info->gap.reason), info->gap.from_ns,
				      info->gap.to_ns, info->gap.n_lost);
		rig_open(rig, i, &plain);
		put_lines(catalog, &plain, info, &rig->text);
	}
	return buffer_text(&rig->text);
}

struct raw raw_new(uint16_t id, int32_t tid)
{
	struct raw raw = { { 0 } };
	raw_set(&raw, 0, 2, id);
	raw_set(&raw, 4, 4, (uint32_t)tid);
	return raw;
}

void raw_set(struct raw *raw, size_t offset, size_t size, uint64_t value)
{
	memcpy(raw->bytes + offset, &value, size);
}

void raw_set_text(struct raw *raw, size_t offset, const char *text)
{
	memcpy(raw->bytes + offset, text, strlen(text));
}

/* Small numbers, large numbers, ASCII with an end, or noise. */
static void fill_randomly(uint8_t *bytes, size_t size, uint64_t *seed)
{
	uint64_t style = random_next(seed) % 4, end = random_next(seed) % (size + 1);
	for (size_t i = 0; i < size; i++) {
		uint8_t noise = (uint8_t)random_next(seed);
		if (style == 2)
			bytes[i] = i == end ? 0 : ' ' + noise % 95;
		else
			bytes[i] = style == 3 || i < end ? noise : style ? 0xff : 0;
	}
}

static void put_random(struct buffer *out, size_t size, uint64_t *seed)
{
	uint8_t *at = buffer_reserve(out, size);
	assert_non_null(at);
	fill_randomly(at, size, seed);
	out->size += size;
}

void record_put_random(const struct format *format, uint64_t *seed, struct buffer *out)
{
	size_t size = 0;
	for (size_t i = 0; i < format->n_fields; i++)
		size = MAX(size, format->fields[i].offset + format->fields[i].size);
	buffer_clear(out);
	put_random(out, (size + 3) / 4 * 4 + 8 * (random_next(seed) % 3), seed);

	for (size_t i = 0; i < format->n_fields; i++) {
		const struct format_field *field = &format->fields[i];
		if (field->storage == FIELD_INLINE) {
			fill_randomly(out->data + field->offset, field->size, seed);
			continue;
		}
		size_t length = 8 * (random_next(seed) % 20);
		size_t base = field->storage == FIELD_REL_LOC ? field->offset + 4 : 0;
		uint32_t location = (uint32_t)(length << 16 | (out->size - base));
		memcpy(out->data + field->offset, &location, sizeof(location));
		put_random(out, length, seed);
	}
	memcpy(out->data, &format->id, 2);
}

void archive_visit(const char *kernel,
		   void (*visit)(const char *group, const char *text, void *userdata),
		   void *userdata)
{
	_cleanup_buffer_ struct buffer path = { 0 }, archive = { 0 };
	assert_non_null(getenv("TRACEDD_SOURCE"));
	buffer_printf(&path, "%s/protos/ftrace/archive/%s.txt", getenv("TRACEDD_SOURCE"), kernel);
	assert_ok(file_read(AT_FDCWD, buffer_text(&path), 16 * MIB, &archive, &err));

	for (char *next = (char *)buffer_text(&archive); next;) {
		char *text = next + strlen("### ");
		next = strstr(text, "\n### ");
		if (next)
			*next++ = '\0';
		char *group = strsep(&text, "/");
		strsep(&text, "\n");
		visit(group, text, userdata);
	}
}
