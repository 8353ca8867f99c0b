#include "common/ftrace/bundle_reader.h"

#include "common/base/cpu_set.h"
#include "common/ftrace/bytes.h"

void bundle_reader_deinit(struct bundle_reader *reader)
{
	free(reader->names);
	payload_reader_deinit(&reader->payload);
}

static struct name name_of(struct reader bytes)
{
	return (struct name){ .data = bytes.at, .size = reader_left(&bytes) };
}

static int read_compact(struct bundle_reader *reader, struct reader compact)
{
	for (struct wire_field field; wire_next(&compact, &field);) {
		if (field.tag == COLUMN_NAMES) {
			if (!array_reserve(reader->names, reader->names_capacity,
					   reader->n_names + 1))
				return -ENOMEM;
			reader->names[reader->n_names++] = name_of(field.bytes);
		} else if (field.tag < N_COLUMNS) {
			reader->columns[field.tag] = field.bytes;
		}
	}
	return reader_failed(&compact) ? -EBADMSG : 0;
}

static int read_true_name(struct bundle_reader *reader, struct reader bytes)
{
	uint64_t index = reader_varint(&bytes);
	if (reader_failed(&bytes) || index >= reader->n_names)
		return -EBADMSG;
	reader->names[index] = name_of(bytes);
	return 0;
}

static int read_types(struct bundle_reader *reader, struct reader indexes,
		      const struct catalog *catalog)
{
	while (catalog && reader_left(&indexes)) {
		const struct event_type *type = catalog_type(catalog, reader_varint(&indexes));
		uint32_t tag = type ? catalog_entry_of(type)->typed.tag : 0;
		if (reader_failed(&indexes) || !tag || reader->by_tag[tag])
			return -EBADMSG;
		reader->by_tag[tag] = catalog_entry_of(type);
		reader->listed_tags[reader->n_listed++] = (uint16_t)tag;
	}
	return 0;
}

static int read_bundle_field(struct bundle_reader *reader, const struct wire_field *field,
			     const struct catalog *catalog)
{
	switch (field->tag) {
	case TAG_BUNDLE_CPU:
		reader->cpu = (uint32_t)field->value;
		return field->value < CPUS_MAX ? 0 : -EBADMSG;
	case TAG_BUNDLE_LOST:
		reader->follows_loss = field->value != 0;
		return 0;
	case TAG_BUNDLE_COMPACT:
		return read_compact(reader, field->bytes);
	case TAG_BUNDLE_TYPES:
		return read_types(reader, field->bytes, catalog);
	case TAG_BUNDLE_ORDER:
		reader->columns[COLUMN_ORDER] = field->bytes;
		return 0;
	case TAG_BUNDLE_SUPPLEMENTS:
		reader->supplements = field->bytes;
		return 0;
	case TAG_BUNDLE_TRUE_NAME:
		return read_true_name(reader, field->bytes);
	default:
		return 0;
	}
}

/* The next field that is not an event. */
static _flatten_ bool next_other_field(struct reader *fields, struct wire_field *ret)
{
	struct reader r = *fields;
	struct wire_field field = { 0 };
	bool found;
	do
		found = wire_next(&r, &field);
	while (found && field.tag == TAG_BUNDLE_EVENT);
	*fields = r;
	*ret = field;
	return found;
}

static int read_bundle(struct bundle_reader *reader, struct reader fields,
		       const struct catalog *catalog)
{
	reader->has_bundle = true;
	reader->fields = reader->events = fields;
	for (struct wire_field field; next_other_field(&fields, &field);) {
		int r = read_bundle_field(reader, &field, catalog);
		if (r < 0)
			return r;
	}
	return reader_failed(&fields) ? -EBADMSG : 0;
}

bool interned_next_symbol(struct reader *interned, uint64_t *ret_iid, struct name *ret_text)
{
	struct wire_field symbol, field;
	do {
		if (!wire_next(interned, &symbol))
			return false;
	} while (symbol.tag != TAG_INTERNED_KERNEL_SYMBOL);

	*ret_iid = 0;
	*ret_text = (struct name){ .data = "" };
	while (wire_next(&symbol.bytes, &field)) {
		if (field.tag == TAG_SYMBOL_IID)
			*ret_iid = field.value;
		else if (field.tag == TAG_SYMBOL_TEXT)
			*ret_text = name_of(field.bytes);
	}
	if (reader_failed(&symbol.bytes))
		reader_fail(interned);
	return !reader_failed(interned);
}

static int read_symbols(struct bundle_reader *reader, struct reader interned)
{
	uint64_t iid;
	for (struct name text; interned_next_symbol(&interned, &iid, &text);) {
		/* Ours count up from 1. */
		if (iid > reader->payload.n_symbols + 1)
			return -EBADMSG;
		if (!payload_reader_set_symbol(&reader->payload, iid, text.data, text.size))
			return -ENOMEM;
	}
	return reader_failed(&interned) ? -EBADMSG : 0;
}

static void reset(struct bundle_reader *reader)
{
	struct reader nothing = reader_over(NULL, 0);
	array_foreach(column, reader->columns)
		*column = nothing;
	reader->fields = reader->events = reader->supplements = nothing;
	reader->n_names = reader->payload.n_symbols = reader->cpu = 0;
	reader->has_bundle = reader->follows_loss = false;
	while (reader->n_listed)
		reader->by_tag[reader->listed_tags[--reader->n_listed]] = NULL;
}

int bundle_reader_start(struct bundle_reader *reader, struct reader packet,
			const struct catalog *catalog)
{
	reset(reader);
	for (struct wire_field field; wire_next(&packet, &field);) {
		int r = 0;
		if (field.tag == TAG_PACKET_BUNDLE)
			r = read_bundle(reader, field.bytes, catalog);
		else if (field.tag == TAG_PACKET_INTERNED && catalog)
			r = read_symbols(reader, field.bytes);
		if (r < 0)
			return r;
	}
	return reader_failed(&packet) ? -EBADMSG : 0;
}

uint64_t bundle_reader_number(struct bundle_reader *reader, enum column column)
{
	uint64_t number = reader_varint(&reader->columns[column]);
	if (reader_failed(&reader->columns[column]))
		reader_fail(&reader->columns[COLUMN_ORDER]);
	return number;
}

_flatten_ bool bundle_reader_next_event(struct bundle_reader *reader, struct whole_event *ret)
{
	struct wire_field event, field;
	do {
		if (!wire_next(&reader->events, &event))
			return false;
	} while (event.tag != TAG_BUNDLE_EVENT);

	*ret = (struct whole_event){ 0 };
	while (wire_next(&event.bytes, &field)) {
		if (field.tag == TAG_EVENT_TIMESTAMP)
			ret->ts_ns = field.value;
		else if (field.tag == TAG_EVENT_TID)
			ret->tid = (int32_t)field.value;
		else if (field.type == WIRE_BYTES)
			ret->payload = field;
		else if (field.tag == TAG_EVENT_FLAGS)
			ret->flags = (uint8_t)field.value;
	}
	if (reader_failed(&event.bytes))
		reader_fail(&reader->events);
	return !reader_failed(&reader->events);
}
