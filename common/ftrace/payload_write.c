#include "common/ftrace/payload.h"

#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/chunk/task_note.h"
#include "common/ftrace/marker.h"

void payload_writer_deinit(struct payload_writer *writer)
{
	buffer_deinit(&writer->payload);
	buffer_deinit(&writer->supplement);
	interner_deinit(&writer->symbols);
}

const struct form *payload_choose_form(const struct event *event)
{
	const struct catalog_entry *entry = catalog_entry_of(event->type);
	if (entry->typed.tag != TAG_EVENT_PRINT)
		return entry->typed.tag ? &entry->typed : &entry->generic;

	int at = entry->typed.position_by_tag[PRINT_BUF];
	const struct value *text = at < 0 ? NULL : &event->values[at];
	bool parses = text && text->kind == VALUE_TEXT && marker_is_systrace(text->data, text->n);
	return parses ? &entry->typed : &entry->generic;
}

static void put_decimal(struct buffer *out, uint64_t number, bool is_signed)
{
	char digits[21];
	char *at = digits + sizeof(digits);
	bool is_negative = is_signed && (int64_t)number < 0;
	number = is_negative ? -number : number;
	do {
		*--at = (char)('0' + number % 10);
		number /= 10;
	} while (number);
	if (is_negative)
		*--at = '-';
	buffer_put(out, at, (size_t)(digits + sizeof(digits) - at));
}

static void put_list(struct buffer *out, uint32_t tag, const struct value *value)
{
	const uint64_t *numbers = value->data;
	size_t begun = wire_begin(out, tag);
	for (size_t i = 0; i < value->n; i++) {
		if (i > 0)
			buffer_put(out, ",", 1);
		put_decimal(out, numbers[i], value->kind == VALUE_INTS);
	}
	wire_end(out, begun);
}

static void put_lines(struct buffer *out, uint32_t tag, const struct value *value)
{
	const struct value *lines = value->data;
	size_t begun = wire_begin(out, tag);
	for (size_t i = 0; i < value->n; i++) {
		buffer_put(out, lines[i].data, lines[i].n);
		buffer_put(out, "\n", 1);
	}
	wire_end(out, begun);
}

static void put_value(struct payload_writer *writer, struct buffer *out, struct field_form form,
		      const struct value *value)
{
	const struct interned *symbol;
	switch (form.encoding) {
	case ENCODING_VARINT:
		wire_put_uint(out, form.tag, value->u);
		break;
	case ENCODING_DEVICE:
		wire_put_uint(out, form.tag, device_to_user((uint32_t)value->u));
		break;
	case ENCODING_STRING:
	case ENCODING_RAW:
		wire_put_bytes(out, form.tag, value->data, value->n);
		break;
	case ENCODING_SYMBOL:
		symbol = interner_add(&writer->symbols, value->data, value->n, NULL);
		out->failed |= !symbol;
		wire_put_uint(out, form.tag, symbol ? symbol->id : 0);
		break;
	case ENCODING_REPEATED:
		for (size_t i = 0; i < value->n; i++)
			wire_put_uint(out, form.tag, ((const uint64_t *)value->data)[i]);
		break;
	case ENCODING_LIST:
		put_list(out, form.tag, value);
		break;
	case ENCODING_LINES:
		put_lines(out, form.tag, value);
		break;
	}
}

static void put_in_supplement(struct payload_writer *writer, size_t position,
			      const struct value *value)
{
	struct field_form form = {
		.tag = TAG_FIELD_PRIVATE_FIRST + (uint32_t)position,
		.encoding = encoding_for_kind(value->kind),
	};
	put_value(writer, &writer->supplement, form, value);
}

void payload_write(struct payload_writer *writer, const struct form *form,
		   const struct event *event)
{
	buffer_clear(&writer->payload);
	buffer_clear(&writer->supplement);
	if (form->tid_tag)
		wire_put_int(&writer->payload, form->tid_tag, event->tid);

	for (size_t i = 0; i < event->type->n_fields; i++) {
		struct field_form field = form->fields[i];
		const struct value *value = &event->values[i];
		if (!field.tag) {
			put_in_supplement(writer, i, value);
		} else if (field.encoding == ENCODING_STRING &&
			   !text_is_utf8(value->data, value->n)) {
			size_t begun = wire_begin(&writer->payload, field.tag);
			text_put_utf8(&writer->payload, value->data, value->n);
			wire_end(&writer->payload, begun);
			put_in_supplement(writer, i, value);
		} else {
			put_value(writer, &writer->payload, field, value);
		}
	}
}

static bool fits_compact(const struct form *form, size_t position, const struct value *value)
{
	uint32_t tag = form->fields[position].tag;
	if (!compact_holds(form->tag, tag))
		return false;
	if (value->kind == VALUE_TEXT)
		return value->n <= TASK_COMM_BYTES && !memchr(value->data, 0, value->n);
	return value->i == (int32_t)value->i ||
	       (form->tag == TAG_EVENT_SWITCH && tag == SWITCH_PREV_STATE);
}

void payload_write_compact(struct payload_writer *writer, const struct event *event)
{
	const struct form *form = &catalog_entry_of(event->type)->typed;
	buffer_clear(&writer->supplement);
	for (size_t i = 0; i < event->type->n_fields; i++)
		if (!fits_compact(form, i, &event->values[i]))
			put_in_supplement(writer, i, &event->values[i]);
}
