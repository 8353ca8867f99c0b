#include "common/ftrace/source.h"

#include <inttypes.h>

#include "common/base/text.h"
#include "common/ftrace/print_format.h"

static bool is_integer_size(uint32_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static bool is_event(const struct format *format, const char *name)
{
	return text_equal(format->group, "ftrace") && text_equal(format->name, name);
}

/* The size of an array's element, going by the name of its type; 0 if we do not know it. */
static uint32_t element_size_by_name(const char *type, unsigned long_bytes)
{
	static const struct {
		const char *name;
		uint32_t size; /* 0 for a long */
	} types[] = {
		{ "u16", 2 },	    { "s16", 2 }, { "short", 2 },     { "u32", 4 },
		{ "s32", 4 },	    { "int", 4 }, { "unsigned", 4 },  { "pid_t", 4 },
		{ "u64", 8 },	    { "s64", 8 }, { "long long", 8 }, { "long", 0 },
		{ "cpumask_t", 0 },
	};

	static const char *const prefixes[] = { "const ", "unsigned ", "signed ", "__" };
	array_foreach(prefix, prefixes)
		type = text_after(type, *prefix) ?: type;
	array_foreach(row, types)
		if (text_equal(type, row->name))
			return row->size ?: long_bytes;
	return 0;
}

/* Declarations can be wrong about the count, so the size has to agree or the bytes are kept. */
static uint32_t element_size(const struct format_field *field, unsigned long_bytes)
{
	uint32_t size = element_size_by_name(field->type, long_bytes);
	if (field->storage != FIELD_INLINE || field->size == 0)
		return size;
	if (!size && field->n_elements && field->size % field->n_elements == 0)
		size = field->size / field->n_elements;
	return size > 1 && is_integer_size(size) && field->size % size == 0 ? size : 0;
}

static enum source_type scalar_type(const struct format *format, const struct format_field *field,
				    bool is_code)
{
	if (!is_integer_size(field->size))
		return SOURCE_BYTES;
	if (field->size < 4)
		return SOURCE_INTEGER;
	if (is_code)
		return SOURCE_CODE;

	/* The strings that a system call takes are in user memory. */
	bool is_string =
		text_equal(field->type, "const char *") || text_equal(field->type, "char *");
	return is_string && !text_equal(format->group, "syscalls") ? SOURCE_CONSTANT
								   : SOURCE_INTEGER;
}

static void link_other(struct source *source, const struct format_field *other)
{
	if (other && other->storage == FIELD_INLINE && is_integer_size(other->size)) {
		source->other_offset = other->offset;
		source->other_size = other->size;
	}
}

/* The records of the `ftrace` group hold more than their formats say. */
static bool describe_builtin(const struct format *format, const struct format_field *field,
			     unsigned long_bytes, struct source *source)
{
	if (field->storage != FIELD_INLINE)
		return false;

	if (is_event(format, "kernel_stack") && text_equal(field->name, "caller")) {
		source->type = SOURCE_STACK;
		link_other(source, format_find(format, "size"));
	} else if (is_event(format, "bprint") && text_equal(field->name, "buf")) {
		link_other(source, format_find(format, "fmt"));
		source->type = source->other_size ? SOURCE_PRINTK : SOURCE_BYTES;
	} else if (is_event(format, "raw_data") && text_equal(field->name, "buf")) {
		source->type = SOURCE_BYTES;
	} else {
		return false;
	}
	source->extent = EXTENT_TRAILING;
	source->size = 0;
	source->element_bytes = long_bytes;
	return true;
}

struct source source_for_field(const struct format *format, const struct format_field *field,
			       bool is_code, unsigned long_bytes)
{
	struct source source = {
		.offset = field->offset,
		.size = field->size,
		.is_signed = field->is_signed,
		.extent = field->storage == FIELD_DATA_LOC  ? EXTENT_DATA_LOC
			  : field->storage == FIELD_REL_LOC ? EXTENT_REL_LOC
			  : field->size == 0		    ? EXTENT_TRAILING
							    : EXTENT_FIXED,
	};
	if (describe_builtin(format, field, long_bytes, &source))
		return source;
	is_code &= !is_event(format, "user_stack");

	if (!field->is_array && source.extent == EXTENT_FIXED) {
		source.type = scalar_type(format, field, is_code);
	} else if (text_equal(field->type, "char") || text_equal(field->type, "const char")) {
		bool is_binary = print_format_shows_bytes(format->print_fmt, field->name);
		source.type = is_binary ? SOURCE_BYTES : SOURCE_TEXT;
	} else {
		source.element_bytes = element_size(field, long_bytes);
		source.type = source.element_bytes == 0		     ? SOURCE_BYTES
			      : is_code && source.element_bytes >= 4 ? SOURCE_STACK
								     : SOURCE_INTEGERS;
	}
	return source;
}

enum value_kind source_kind(const struct source *source)
{
	switch (source->type) {
	case SOURCE_INTEGER:
		return source->is_signed ? VALUE_INT : VALUE_UINT;
	case SOURCE_INTEGERS:
		return source->is_signed ? VALUE_INTS : VALUE_UINTS;
	case SOURCE_BYTES:
		return VALUE_BYTES;
	case SOURCE_STACK:
		return VALUE_TEXTS;
	default:
		return VALUE_TEXT;
	}
}

uint32_t source_min_record_bytes(const struct source *source)
{
	return MAX(source->offset + source->size, source->other_offset + source->other_size);
}

bool source_locate(const struct source *source, struct record record, struct reader *ret)
{
	size_t offset = source->offset, size = source->size;
	if (source->extent == EXTENT_TRAILING) {
		size = record.size - offset;
	} else if (source->extent != EXTENT_FIXED) {
		uint32_t location = load_u32(record.bytes + offset);
		size = location >> 16;
		offset = (location & 0xffff) + (source->extent == EXTENT_REL_LOC ? offset + 4 : 0);
		offset = MIN(offset, record.size);
	}

	const uint8_t *bytes = record.bytes + offset;
	size_t left = record.size - offset;
	if (source->type == SOURCE_TEXT) {
		const uint8_t *nul = memchr(bytes, 0, MIN(size, left));
		size = nul ? (size_t)(nul - bytes) : size;
	}
	*ret = reader_over(bytes, MIN(size, left));
	return size <= left;
}

void source_put_symbol(const struct source *source, uint64_t address, struct buffer *out)
{
	uint64_t offset = 0;
	const char *name = kallsyms_find(source->symbols, address, &offset);
	if (!name) {
		buffer_printf(out, "0x%" PRIx64, address);
		return;
	}
	text_put_utf8(out, name, strlen(name));
	if (offset && !source->is_function)
		buffer_printf(out, "+0x%" PRIx64, offset);
}

static uint64_t take_integer(struct reader *r, size_t size, bool is_signed)
{
	unsigned shift = 64 - 8 * (unsigned)size;
	uint64_t value = reader_uint(r, size);
	return is_signed ? (uint64_t)((int64_t)(value << shift) >> shift) : value;
}

static uint64_t other_integer(const struct source *source, struct record record)
{
	struct reader r = reader_over(record.bytes + source->other_offset, source->other_size);
	return reader_uint(&r, source->other_size);
}

static struct value text_since(const struct buffer *scratch, size_t start)
{
	return (struct value){
		.kind = VALUE_TEXT,
		.n = scratch->size - start,
		.data = scratch->size > start ? (const void *)(scratch->data + start) : "",
	};
}

/* The offset of an aligned array of that size, added to `scratch`. */
static size_t add_array(struct buffer *scratch, size_t size)
{
	size_t start = (scratch->size + 7) & ~(size_t)7;
	if (buffer_reserve(scratch, size + 8))
		scratch->size = start + size;
	return start;
}

static void read_integers(const struct source *source, struct reader bytes, struct buffer *scratch,
			  struct value *value)
{
	value->n = (reader_left(&bytes) + source->element_bytes - 1) / source->element_bytes;
	size_t start = add_array(scratch, value->n * sizeof(uint64_t));
	if (scratch->failed)
		return;

	/* Bytes that do not fill a last element are kept as a shorter one. */
	uint64_t *elements = (uint64_t *)(scratch->data + start);
	for (size_t i = 0; i < value->n; i++)
		elements[i] = take_integer(&bytes, MIN(source->element_bytes, reader_left(&bytes)),
					   source->is_signed);
	value->data = elements;
}

static void read_stack(const struct source *source, struct record record, struct reader bytes,
		       struct buffer *scratch, struct value *value)
{
	value->n = reader_left(&bytes) / source->element_bytes;
	if (source->other_size)
		value->n = MIN(value->n, other_integer(source, record));
	size_t start = add_array(scratch, value->n * sizeof(struct value));

	for (size_t i = 0; i < value->n; i++) {
		size_t text = scratch->size;
		source_put_symbol(source, reader_uint(&bytes, source->element_bytes), scratch);
		if (!scratch->failed)
			((struct value *)(scratch->data + start))[i] = text_since(scratch, text);
	}
	value->data = scratch->failed ? NULL : scratch->data + start;
}

static void put_constant(const struct source *source, uint64_t address, struct buffer *out)
{
	const char *text = printk_formats_find(source->strings, address);
	if (text)
		buffer_put_text(out, text);
	else
		buffer_printf(out, "<unresolved 0x%" PRIx64 ">", address);
}

static void put_printk(const struct source *source, struct record record, struct reader arguments,
		       struct buffer *out)
{
	const char *format = printk_formats_find(source->strings, other_integer(source, record));
	if (format) {
		bprint_render(format, arguments.at, reader_left(&arguments), source->element_bytes,
			      source->symbols, out);
		return;
	}

	buffer_put_text(out, "<unresolved ");
	while (reader_left(&arguments))
		buffer_printf(out, "%02x", reader_u8(&arguments));
	buffer_put_text(out, ">");
}

static bool source_read(const struct source *source, struct record record, struct buffer *scratch,
			struct value *value)
{
	struct reader bytes;
	if (!source_locate(source, record, &bytes))
		return false;

	size_t start = scratch->size;
	*value = (struct value){ .kind = source_kind(source) };
	switch (source->type) {
	case SOURCE_INTEGER:
		value->u = take_integer(&bytes, source->size, source->is_signed);
		return true;
	case SOURCE_INTEGERS:
		read_integers(source, bytes, scratch, value);
		return true;
	case SOURCE_TEXT:
	case SOURCE_BYTES:
		value->n = reader_left(&bytes);
		value->data = bytes.at;
		return true;
	case SOURCE_STACK:
		read_stack(source, record, bytes, scratch, value);
		return true;
	case SOURCE_CODE:
		source_put_symbol(source, reader_uint(&bytes, source->size), scratch);
		break;
	case SOURCE_CONSTANT:
		put_constant(source, reader_uint(&bytes, source->size), scratch);
		break;
	case SOURCE_PRINTK:
		put_printk(source, record, bytes, scratch);
		break;
	}
	*value = text_since(scratch, start);
	return true;
}

bool sources_read(const struct source *sources, size_t n_sources, struct record record,
		  struct buffer *scratch, struct value *values)
{
	/* If the scratch space moved, earlier values point at nothing. It is now large enough. */
	size_t capacity;
	do {
		capacity = scratch->capacity;
		buffer_clear(scratch);
		for (size_t i = 0; i < n_sources; i++)
			if (!source_read(&sources[i], record, scratch, &values[i]))
				return false;
	} while (scratch->capacity != capacity && !scratch->failed);
	return !scratch->failed;
}
