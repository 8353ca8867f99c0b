#include "common/ftrace/payload.h"

#include "common/base/wire.h"
#include "common/ftrace/bytes.h"

/* Several times as many as a kernel has. */
#define SYMBOLS_MAX (1 << 20)

void payload_reader_deinit(struct payload_reader *reader)
{
	free(reader->symbols);
	buffer_deinit(&reader->arrays);
	*reader = (struct payload_reader){ 0 };
}

static const struct value no_text = { .kind = VALUE_TEXT, .data = "" };

bool payload_reader_set_symbol(struct payload_reader *reader, uint64_t iid, const void *text,
			       size_t size)
{
	if (iid >= SYMBOLS_MAX ||
	    !array_reserve(reader->symbols, reader->symbols_capacity, iid + 1))
		return false;
	while (reader->n_symbols <= iid)
		reader->symbols[reader->n_symbols++] = no_text;
	reader->symbols[iid] = (struct value){ .kind = VALUE_TEXT, .n = size, .data = text };
	return true;
}

void values_clear(const struct event_type *type, struct value *values)
{
	static const uint64_t nothing;
	for (size_t i = 0; i < type->n_fields; i++)
		values[i] = (struct value){ .kind = type->fields[i].kind, .data = &nothing };
}

/* Adds an element to an array, which begins anew unless it is the last in the reader. */
static void append(struct payload_reader *reader, struct value *array, const void *element,
		   size_t size)
{
	uint8_t *end = reader->arrays.data + reader->arrays.size;
	if (array->n == 0 || (const uint8_t *)array->data + array->n * size != end) {
		array->data = end;
		array->n = 0;
	}
	memcpy(end, element, size);
	reader->arrays.size += size;
	array->n++;
}

static bool read_list(struct payload_reader *reader, struct reader text, struct value *value)
{
	value->n = 0;
	while (reader_left(&text)) {
		bool is_negative = *text.at == '-';
		text.at += is_negative;

		uint64_t number = 0;
		for (uint8_t c; reader_left(&text) && (c = reader_u8(&text)) != ',';) {
			if (c < '0' || c > '9')
				return false;
			number = number * 10 + (c - '0');
		}
		number = is_negative ? -number : number;
		append(reader, value, &number, sizeof(number));
	}
	return true;
}

static bool read_lines(struct payload_reader *reader, struct reader text, struct value *value)
{
	value->n = 0;
	while (reader_left(&text)) {
		const uint8_t *end = memchr(text.at, '\n', reader_left(&text));
		if (!end)
			return false;
		struct value line = {
			.kind = VALUE_TEXT,
			.n = (size_t)(end - text.at),
			.data = text.at,
		};
		append(reader, value, &line, sizeof(line));
		text.at = end + 1;
	}
	return true;
}

static bool read_value(struct payload_reader *reader, enum encoding encoding,
		       const struct wire_field *field, struct value *value)
{
	switch (encoding) {
	case ENCODING_VARINT:
		value->u = field->value;
		break;
	case ENCODING_DEVICE:
		value->u = device_to_kernel(field->value);
		break;
	case ENCODING_SYMBOL:
		*value = field->value < reader->n_symbols ? reader->symbols[field->value] : no_text;
		break;
	case ENCODING_REPEATED:
		append(reader, value, &field->value, sizeof(field->value));
		break;
	case ENCODING_STRING:
	case ENCODING_RAW:
		value->n = reader_left(&field->bytes);
		value->data = field->bytes.at;
		return field->type == WIRE_BYTES;
	case ENCODING_LIST:
		return field->type == WIRE_BYTES && read_list(reader, field->bytes, value);
	case ENCODING_LINES:
		return field->type == WIRE_BYTES && read_lines(reader, field->bytes, value);
	}
	return field->type == WIRE_VARINT;
}

static _flatten_ bool read_fields(struct payload_reader *reader, const struct form *form,
				  size_t n_fields, struct reader fields, struct value *values)
{
	for (struct wire_field field; wire_next(&fields, &field);) {
		size_t at = field.tag < TAG_FIELD_PUBLIC_LIMIT
				    ? (size_t)form->position_by_tag[field.tag]
				    : (size_t)field.tag - TAG_FIELD_PRIVATE_FIRST;
		if (at < n_fields &&
		    !read_value(reader, form->fields[at].encoding, &field, &values[at]))
			return false;
	}
	return !reader_failed(&fields);
}

int payload_read(struct payload_reader *reader, const struct catalog_entry *entry,
		 const struct form *form, struct reader payload, struct reader supplement,
		 struct value *values)
{
	/* Each element takes a byte at least, so the arrays will not move as they fill. */
	if (entry->has_arrays) {
		size_t n_elements = reader_left(&payload) + reader_left(&supplement);
		buffer_clear(&reader->arrays);
		if (!buffer_reserve(&reader->arrays, n_elements * sizeof(struct value)))
			return -ENOMEM;
	}

	size_t n_fields = entry->type.n_fields;
	if (!read_fields(reader, form, n_fields, payload, values))
		return -EBADMSG;
	if (unlikely(reader_left(&supplement)) &&
	    !read_fields(reader, &entry->generic, n_fields, supplement, values))
		return -EBADMSG;
	return 0;
}
