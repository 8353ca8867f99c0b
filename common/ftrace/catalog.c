#include "common/ftrace/catalog.h"

#include "common/base/interner.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "common/ftrace/form.h"
#include "common/ftrace/lifetime.h"
#include "common/kernel/value_names.h"

struct catalog {
	struct interner keys; /* each type as stored, without its index; id - 1 is the index */
	struct catalog_entry **entries;
	size_t n_entries, capacity;
};

static void entry_free(struct catalog_entry *entry)
{
	if (!entry)
		return;

	for (size_t i = 0; i < entry->type.n_fields; i++)
		value_names_free((struct value_names *)entry->type.fields[i].names);
	free((void *)entry->type.fields);
	free((void *)entry->type.full_name);
	free(entry->typed.fields);
	free(entry->generic.fields);
	message_free(entry->stored);
	free(entry);
}
DEFINE_CLEANUP(struct catalog_entry *, entry_free);

struct catalog *catalog_new(void)
{
	return calloc(1, sizeof(struct catalog));
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;

	for (size_t i = 0; i < catalog->n_entries; i++)
		entry_free(catalog->entries[i]);
	free(catalog->entries);
	interner_deinit(&catalog->keys);
	free(catalog);
}

size_t catalog_count(const struct catalog *catalog)
{
	return catalog->n_entries;
}

const struct event_type *catalog_type(const struct catalog *catalog, size_t index)
{
	return index < catalog->n_entries ? &catalog->entries[index]->type : NULL;
}

int event_type_field(const struct event_type *type, const char *name)
{
	for (size_t i = 0; i < type->n_fields; i++)
		if (text_equal(type->fields[i].name, name))
			return (int)i;
	return -1;
}

enum encoding encoding_for_kind(enum value_kind kind)
{
	static const enum encoding encodings[] = {
		[VALUE_INT] = ENCODING_VARINT,	[VALUE_UINT] = ENCODING_VARINT,
		[VALUE_TEXT] = ENCODING_STRING, [VALUE_BYTES] = ENCODING_RAW,
		[VALUE_INTS] = ENCODING_LIST,	[VALUE_UINTS] = ENCODING_LIST,
		[VALUE_TEXTS] = ENCODING_LINES,
	};
	return encodings[kind];
}

static bool encoding_suits(enum encoding encoding, enum value_kind kind)
{
	switch (encoding) {
	case ENCODING_DEVICE:
		return kind == VALUE_UINT;
	case ENCODING_RAW:
		return kind == VALUE_TEXT || kind == VALUE_BYTES;
	case ENCODING_SYMBOL:
		return kind == VALUE_TEXT;
	case ENCODING_REPEATED:
		return kind == VALUE_INTS || kind == VALUE_UINTS;
	default:
		return encoding == encoding_for_kind(kind);
	}
}

bool compact_holds(uint32_t event_tag, uint32_t field_tag)
{
	if (event_tag == TAG_EVENT_SWITCH)
		return field_tag >= SWITCH_PREV_COMM && field_tag <= SWITCH_NEXT_PRIO;
	return event_tag == TAG_EVENT_WAKING &&
	       (field_tag == WAKING_COMM || field_tag == WAKING_PID || field_tag == WAKING_PRIO ||
		field_tag == WAKING_TARGET_CPU);
}

bool stored_type_is_compact(const Tracedd__EventType *type)
{
	bool is_switch = type->typed_tag == TAG_EVENT_SWITCH;
	unsigned n_held = 0;
	for (size_t i = 0; i < type->n_fields; i++) {
		uint32_t tag = type->fields[i]->typed_tag;
		enum value_kind kind = (enum value_kind)type->fields[i]->kind;
		if (!compact_holds(type->typed_tag, tag))
			continue;

		if (tag == SWITCH_PREV_COMM || (is_switch && tag == SWITCH_NEXT_COMM))
			n_held += kind == VALUE_TEXT;
		else
			n_held += kind == VALUE_INT ||
				  (is_switch && tag == SWITCH_PREV_STATE && kind == VALUE_UINT);
	}
	return n_held == (is_switch ? 7 : 4);
}

static int form_init(struct form *form, uint32_t tag, size_t n_fields, struct error *err)
{
	form->tag = tag;
	memset(form->position_by_tag, -1, sizeof(form->position_by_tag));
	form->fields = calloc(n_fields + 1, sizeof(*form->fields));
	return form->fields ? 0 : error_no_memory(err);
}

static bool form_place(struct form *form, size_t position, uint32_t tag, enum encoding encoding)
{
	form->fields[position] = (struct field_form){ .tag = tag, .encoding = encoding };
	if (tag >= TAG_FIELD_PUBLIC_LIMIT)
		return tag == TAG_FIELD_PRIVATE_FIRST + position;
	if (tag == 0 || tag == form->tid_tag || form->position_by_tag[tag] >= 0)
		return false;
	form->position_by_tag[tag] = (int16_t)position;
	return true;
}

static int entry_add_field(struct catalog_entry *entry, struct event_field *field, size_t position,
			   struct error *err)
{
	const Tracedd__EventField *stored = entry->stored->fields[position];
	if ((unsigned)stored->kind > VALUE_TEXTS)
		return error_say(err, -EBADMSG, "a field is of an unknown kind");
	field->name = stored->name;
	field->kind = (enum value_kind)stored->kind;
	entry->has_arrays |= field->kind >= VALUE_INTS;

	enum encoding plain = encoding_for_kind(field->kind);
	entry->generic.fields[position].encoding = plain;
	if (position + 1 < TAG_FIELD_PUBLIC_LIMIT)
		form_place(&entry->generic, position, (uint32_t)position + 1, plain);

	enum encoding typed = (enum encoding)stored->typed_encoding;
	if (entry->typed.tag && (!encoding_suits(typed, field->kind) ||
				 !form_place(&entry->typed, position, stored->typed_tag, typed)))
		return error_say(err, -EBADMSG, "a field has a wrong tag or encoding");

	if (stored->value_names.len == 0)
		return 0;
	struct value_names *names = NULL;
	int r = value_names_load(reader_over(stored->value_names.data, stored->value_names.len),
				 &names, err);
	field->names = names;
	return r;
}

static int entry_fill(struct catalog_entry *entry, struct error *err)
{
	const Tracedd__EventType *stored = entry->stored;
	if (stored->n_fields > FORMAT_FIELDS_MAX || stored->typed_tag >= TAG_EVENT_TYPED_LIMIT ||
	    (stored->typed_tag && stored->typed_tag <= TAG_EVENT_TID) ||
	    stored->tid_tag >= TAG_FIELD_PUBLIC_LIMIT)
		return error_say(err, -EBADMSG, "it has too many fields, or a wrong tag");

	struct event_field *fields = calloc(stored->n_fields + 1, sizeof(*fields));
	char *full_name;
	if (asprintf(&full_name, "%s/%s", stored->group, stored->name) < 0)
		full_name = NULL;
	entry->type = (struct event_type){
		.index = stored->index,
		.group = stored->group,
		.name = stored->name,
		.full_name = full_name,
		.fields = fields,
		.n_fields = fields ? stored->n_fields : 0,
		.fallback = text_is_empty(stored->fallback) ? NULL : stored->fallback,
		.syscall_abi = MIN(stored->syscall_abi, SYSCALL_ABI_UNKNOWN),
	};
	if (!fields || !full_name)
		return error_no_memory(err);

	entry->typed.tid_tag = stored->tid_tag;
	int r = form_init(&entry->typed, stored->typed_tag, stored->n_fields, err);
	if (r >= 0)
		r = form_init(&entry->generic, TAG_EVENT_GENERIC_FIRST + stored->index,
			      stored->n_fields, err);
	for (size_t i = 0; r >= 0 && i < stored->n_fields; i++)
		r = entry_add_field(entry, &fields[i], i, err);
	if (r < 0)
		return r;

	entry->is_compact = stored_type_is_compact(stored);
	lifetime_classify(entry);
	return 0;
}

int catalog_add(struct catalog *catalog, const Tracedd__EventType *type,
		const struct catalog_entry **ret, struct error *err)
{
	Tracedd__EventType unnumbered = *type;
	unnumbered.index = 0;
	_cleanup_buffer_ struct buffer key = { 0 };
	wire_put_fields(&key, &unnumbered.base);
	if (key.failed)
		return error_no_memory(err);

	const struct interned *known = interner_find(&catalog->keys, key.data, key.size);
	if (known) {
		*ret = catalog->entries[known->id - 1];
		return 0;
	}
	if (catalog->n_entries == CATALOG_TYPES_MAX)
		return error_say(err, -E2BIG, "more than %d event types", CATALOG_TYPES_MAX);

	_cleanup_(entry_freep) struct catalog_entry *entry = calloc(1, sizeof(*entry));
	if (entry)
		entry->stored = tracedd__event_type__unpack(NULL, key.size, key.data);
	if (!entry || !entry->stored)
		return error_no_memory(err);
	entry->stored->index = (uint32_t)catalog->n_entries;

	int r = entry_fill(entry, err);
	if (r < 0)
		return error_prefix(err, r, "event type %zu", catalog->n_entries);
	if (!array_reserve(catalog->entries, catalog->capacity, catalog->n_entries + 1) ||
	    !interner_add(&catalog->keys, key.data, key.size, NULL))
		return error_no_memory(err);

	*ret = catalog->entries[catalog->n_entries++] = take_ptr(entry);
	return 0;
}

int catalog_merge(struct catalog *catalog, const struct catalog *from, size_t **ret_indexes,
		  struct error *err)
{
	_cleanup_free_ size_t *indexes = calloc(from->n_entries + 1, sizeof(*indexes));
	if (!indexes)
		return error_no_memory(err);

	for (size_t i = 0; i < from->n_entries; i++) {
		const struct catalog_entry *entry;
		int r = catalog_add(catalog, from->entries[i]->stored, &entry, err);
		if (r < 0)
			return r;
		indexes[i] = entry->type.index;
	}
	*ret_indexes = take_ptr(indexes);
	return 0;
}

/* Tells Perfetto the names in the generic form. It needs them only after reading the whole file. */
static void put_descriptor(const struct catalog_entry *entry, struct buffer *out)
{
	static const enum proto_type proto_types[] = {
		[VALUE_INT] = PROTO_INT64,    [VALUE_UINT] = PROTO_UINT64,
		[VALUE_TEXT] = PROTO_STRING,  [VALUE_BYTES] = PROTO_BYTES,
		[VALUE_INTS] = PROTO_STRING,  [VALUE_UINTS] = PROTO_STRING,
		[VALUE_TEXTS] = PROTO_STRING,
	};

	size_t packet = wire_begin(out, TAG_TRACE_PACKET);
	wire_put_uint(out, TAG_PACKET_SEQUENCE, FTRACE_SEQUENCE_ID);
	size_t bundle = wire_begin(out, TAG_PACKET_BUNDLE);
	wire_put_uint(out, TAG_BUNDLE_CPU, 0);
	size_t descriptor = wire_begin(out, TAG_BUNDLE_DESCRIPTOR);
	wire_put_uint(out, TAG_DESCRIPTOR_TAG, entry->generic.tag);
	wire_put_string(out, TAG_DESCRIPTOR_GROUP, entry->type.group);

	size_t message = wire_begin(out, TAG_DESCRIPTOR_MESSAGE);
	wire_put_string(out, TAG_MESSAGE_NAME, entry->type.name);
	for (size_t i = 0; i < entry->type.n_fields && entry->generic.fields[i].tag; i++) {
		size_t field = wire_begin(out, TAG_MESSAGE_FIELD);
		wire_put_string(out, TAG_MESSAGE_FIELD_NAME, entry->type.fields[i].name);
		wire_put_uint(out, TAG_MESSAGE_FIELD_NUMBER, entry->generic.fields[i].tag);
		wire_put_uint(out, TAG_MESSAGE_FIELD_TYPE, proto_types[entry->type.fields[i].kind]);
		wire_end(out, field);
	}
	wire_end(out, message);
	wire_end(out, descriptor);
	wire_end(out, bundle);
	wire_end(out, packet);
}

void catalog_put_packets(const struct catalog *catalog, struct buffer *out)
{
	for (size_t i = 0; i < catalog->n_entries; i++) {
		const struct catalog_entry *entry = catalog->entries[i];
		size_t packet = wire_begin(out, TAG_TRACE_PACKET);
		wire_put_message(out, TAG_PACKET_EVENT_TYPE, &entry->stored->base);
		wire_end(out, packet);

		if (!entry->typed.tag || entry->typed.tag == TAG_EVENT_PRINT)
			put_descriptor(entry, out);
	}
}

static int load_type(struct catalog *catalog, struct reader bytes, struct error *err)
{
	_cleanup_message_ Tracedd__EventType *type =
		tracedd__event_type__unpack(NULL, reader_left(&bytes), bytes.at);
	if (!type)
		return error_say(err, -EBADMSG, "the event type at byte %zu is damaged",
				 reader_offset(&bytes));

	const struct catalog_entry *entry;
	int r = catalog_add(catalog, type, &entry, err);
	if (r < 0)
		return r;
	if (entry->type.index != type->index)
		return error_say(err, -EBADMSG,
				 "event type %u is out of place, or has two definitions",
				 type->index);
	return 0;
}

int catalog_load(struct catalog *catalog, struct reader packets, struct error *err)
{
	struct wire_field packet, field;
	while (wire_next(&packets, &packet)) {
		while (packet.tag == TAG_TRACE_PACKET && wire_next(&packet.bytes, &field)) {
			int r = field.tag == TAG_PACKET_EVENT_TYPE
					? load_type(catalog, field.bytes, err)
					: 0;
			if (r < 0)
				return r;
		}
		if (reader_failed(&packet.bytes))
			reader_fail(&packets);
	}
	if (reader_failed(&packets))
		return error_say(err, -EBADMSG, "a packet before byte %zu is damaged",
				 reader_offset(&packets));
	return 0;
}
