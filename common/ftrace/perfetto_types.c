#include "common/ftrace/perfetto_types.h"

#include "common/base/text.h"
#include "common/ftrace/schema.h"

/* Recorders before v53 do not say which group a generic event is of. */
#define UNKNOWN_GROUP "unknown"

enum {
	TAG_OLD_NAME = 1,
	TAG_OLD_FIELD = 2,
	TAG_OLD_FIELD_NAME = 1,
	TAG_OLD_FIELD_TEXT = 3,
	TAG_OLD_FIELD_INT = 4,
	TAG_OLD_FIELD_UINT = 5,
};

struct perfetto_type {
	const struct catalog_entry *entry;
	uint32_t seen_tags; /* a bit for each field of a typed event that has turned up */
	struct form form; /* as Perfetto writes it */
	struct field_form fields[TAG_FIELD_PUBLIC_LIMIT];
};

struct draft {
	Tracedd__EventType type;
	Tracedd__EventField fields[FORMAT_FIELDS_MAX], *pointers[FORMAT_FIELDS_MAX];
};

void perfetto_types_deinit(struct perfetto_types *types)
{
	id_map_foreach(slot, &types->by_tag)
		free(slot->value);
	id_map_deinit(&types->by_tag);
	payload_reader_deinit(&types->payload);
	interner_deinit(&types->texts);
}

static int damaged(struct error *err)
{
	return error_say(err, -EBADMSG, "an ftrace event, or its description, is damaged");
}

int perfetto_types_add_symbols(struct perfetto_types *types, struct reader interned,
			       struct error *err)
{
	uint64_t iid;
	for (struct name text; interned_next_symbol(&interned, &iid, &text);) {
		const struct interned *kept =
			interner_add(&types->texts, text.data, text.size, NULL);
		if (!kept ||
		    !payload_reader_set_symbol(&types->payload, iid, kept->bytes, kept->size))
			return error_say(err, -ENOMEM, "no room for kernel symbol %ju",
					 (uintmax_t)iid);
	}
	return 0;
}

/* A name as a C string that lasts. Anything but printable ASCII becomes '?'. */
static char *keep_name(struct perfetto_types *types, struct reader bytes)
{
	char name[FORMAT_NAME_MAX_BYTES + 1] = "";
	for (size_t i = 0; i < FORMAT_NAME_MAX_BYTES && reader_left(&bytes); i++) {
		uint8_t c = reader_u8(&bytes);
		name[i] = (char)(c > ' ' && c <= '~' ? c : '?');
	}
	return (char *)(interner_text(&types->texts, name) ?: "?");
}

static void draft_init(struct draft *draft, const char *group, const char *name)
{
	tracedd__event_type__init(&draft->type);
	draft->type.group = (char *)group;
	draft->type.name = (char *)name;
	draft->type.fields = draft->pointers;
}

static Tracedd__EventField *draft_add(struct draft *draft, const char *name, enum value_kind kind)
{
	Tracedd__EventField *field = &draft->fields[draft->type.n_fields];
	draft->pointers[draft->type.n_fields++] = field;
	tracedd__event_field__init(field);
	field->name = (char *)name;
	field->kind = (Tracedd__EventField__Kind)kind;
	return field;
}

/* Adds the draft to the catalog, and a copy of `type` to the map. */
static int keep_type(struct perfetto_types *types, uint32_t tag, const struct draft *draft,
		     const struct perfetto_type *type, struct error *err)
{
	_cleanup_free_ struct perfetto_type *kept = malloc(sizeof(*kept));
	if (!kept)
		return error_no_memory(err);
	*kept = *type;
	kept->form.fields = kept->fields;
	int r = catalog_add(types->catalog, &draft->type, &kept->entry, err);
	if (r < 0)
		return r;

	struct perfetto_type *earlier = id_map_get(&types->by_tag, tag);
	if (!id_map_put(&types->by_tag, tag, kept))
		return error_no_memory(err);
	kept = earlier;
	types->has_replaced |= earlier != NULL;
	return 0;
}

static struct perfetto_type blank_type(void)
{
	struct perfetto_type type = { 0 };
	memset(type.form.position_by_tag, -1, sizeof(type.form.position_by_tag));
	return type;
}

static void place_field(struct perfetto_type *type, size_t position, uint32_t tag,
			enum encoding encoding)
{
	type->fields[position] = (struct field_form){ .tag = tag, .encoding = encoding };
	type->form.position_by_tag[tag] = (int16_t)position;
}

/* The recorder leaves out the fields that its kernel lacks, and empty texts. */
static int add_typed(struct perfetto_types *types, const struct schema *schema, uint32_t seen_tags,
		     struct error *err)
{
	static const struct {
		enum value_kind kind;
		enum encoding encoding;
	} readings[] = {
		[SCHEMA_INT32] = { VALUE_UINT, ENCODING_VARINT },
		[SCHEMA_INT64] = { VALUE_UINT, ENCODING_VARINT },
		[SCHEMA_SYMBOL] = { VALUE_TEXT, ENCODING_SYMBOL },
		[SCHEMA_STRING] = { VALUE_TEXT, ENCODING_STRING },
		[SCHEMA_BYTES] = { VALUE_BYTES, ENCODING_RAW },
		[SCHEMA_REPEATED] = { VALUE_UINTS, ENCODING_REPEATED },
	};

	struct perfetto_type type = blank_type();
	struct draft draft;
	draft_init(&draft, schema->group, schema->name);
	draft.type.typed_tag = schema->tag;
	type.seen_tags = seen_tags;

	for (const struct schema_field *from = schema->fields; from->name; from++) {
		if (!(seen_tags >> from->tag & 1) && from->type != SCHEMA_STRING)
			continue;
		place_field(&type, draft.type.n_fields, from->tag, readings[from->type].encoding);
		Tracedd__EventField *field =
			draft_add(&draft, from->name,
				  from->is_signed ? VALUE_INT : readings[from->type].kind);
		field->typed_tag = from->tag;
		field->typed_encoding =
			(Tracedd__EventField__Encoding)readings[from->type].encoding;
	}
	return keep_type(types, schema->tag, &draft, &type, err);
}

/* Finds the type of a typed event that has these fields. It is NULL if we have no schema. */
static int find_typed(struct perfetto_types *types, uint32_t tag, uint32_t seen_tags,
		      const struct perfetto_type **ret, struct error *err)
{
	const struct perfetto_type *type = *ret = id_map_get(&types->by_tag, tag);
	if (type && (type->seen_tags & seen_tags) == seen_tags)
		return 0;

	const struct schema *schema = schema_with_tag(tag);
	if (!schema)
		return 0;
	for (uint32_t field_tag = 1; compact_holds(tag, 1) && field_tag <= SWITCH_NEXT_PRIO;
	     field_tag++)
		seen_tags |= (uint32_t)compact_holds(tag, field_tag) << field_tag;
	int r = add_typed(types, schema, seen_tags | (type ? type->seen_tags : 0), err);
	*ret = id_map_get(&types->by_tag, tag);
	return r;
}

static void describe_field(struct perfetto_types *types, struct reader fields, struct draft *draft,
			   struct perfetto_type *type)
{
	struct reader name = reader_over(NULL, 0);
	uint64_t tag = 0, proto_type = 0;
	for (struct wire_field field; wire_next(&fields, &field);) {
		name = field.tag == TAG_MESSAGE_FIELD_NAME ? field.bytes : name;
		tag = field.tag == TAG_MESSAGE_FIELD_NUMBER ? field.value : tag;
		proto_type = field.tag == TAG_MESSAGE_FIELD_TYPE ? field.value : proto_type;
	}

	enum value_kind kind;
	if (proto_type == PROTO_INT64 || proto_type == PROTO_INT32)
		kind = VALUE_INT;
	else if (proto_type == PROTO_UINT64 || proto_type == PROTO_UINT32)
		kind = VALUE_UINT;
	else if (proto_type == PROTO_STRING || proto_type == PROTO_BYTES)
		kind = proto_type == PROTO_STRING ? VALUE_TEXT : VALUE_BYTES;
	else
		return;
	if (tag == 0 || tag >= TAG_FIELD_PUBLIC_LIMIT || type->form.position_by_tag[tag] >= 0)
		return;

	place_field(type, draft->type.n_fields, (uint32_t)tag, encoding_for_kind(kind));
	draft_add(draft, keep_name(types, name), kind);
}

int perfetto_types_add_descriptor(struct perfetto_types *types, struct reader descriptor,
				  struct error *err)
{
	struct reader message = reader_over(NULL, 0), group = message;
	struct wire_field field;
	uint32_t tag = 0;
	while (wire_next(&descriptor, &field)) {
		tag = field.tag == TAG_DESCRIPTOR_TAG ? (uint32_t)field.value : tag;
		message = field.tag == TAG_DESCRIPTOR_MESSAGE ? field.bytes : message;
		group = field.tag == TAG_DESCRIPTOR_GROUP ? field.bytes : group;
	}
	if (reader_failed(&descriptor) || tag < TAG_EVENT_GENERIC_FIRST ||
	    tag > TAG_EVENT_GENERIC_FIRST + CATALOG_TYPES_MAX)
		return damaged(err);
	if (id_map_get(&types->by_tag, tag))
		return 0;

	struct perfetto_type type = blank_type();
	struct draft draft;
	draft_init(&draft, reader_left(&group) ? keep_name(types, group) : UNKNOWN_GROUP, "");
	while (wire_next(&message, &field)) {
		if (field.tag == TAG_MESSAGE_NAME)
			draft.type.name = keep_name(types, field.bytes);
		else if (field.tag == TAG_MESSAGE_FIELD)
			describe_field(types, field.bytes, &draft, &type);
	}
	return reader_failed(&message) ? damaged(err) : keep_type(types, tag, &draft, &type, err);
}

static void read_old_field(struct perfetto_types *types, struct reader fields, struct draft *draft)
{
	struct value value = { .kind = VALUE_TEXT, .data = "" };
	const char *name = "";
	for (struct wire_field field; wire_next(&fields, &field);) {
		if (field.tag == TAG_OLD_FIELD_NAME)
			name = keep_name(types, field.bytes);
		else if (field.tag == TAG_OLD_FIELD_TEXT)
			value = (struct value){ .kind = VALUE_TEXT,
						.n = reader_left(&field.bytes),
						.data = field.bytes.at };
		else if (field.tag == TAG_OLD_FIELD_INT)
			value = (struct value){ .kind = VALUE_INT, .u = field.value };
		else if (field.tag == TAG_OLD_FIELD_UINT)
			value = (struct value){ .kind = VALUE_UINT, .u = field.value };
	}
	types->values[draft->type.n_fields] = value;
	draft_add(draft, name, value.kind);
}

/* The old generic form has its names in every event. */
static int read_old_generic(struct perfetto_types *types, struct reader payload,
			    struct event *event, struct error *err)
{
	struct draft draft;
	draft_init(&draft, UNKNOWN_GROUP, "");
	for (struct wire_field field; wire_next(&payload, &field);) {
		if (field.tag == TAG_OLD_NAME)
			draft.type.name = keep_name(types, field.bytes);
		else if (field.tag == TAG_OLD_FIELD && draft.type.n_fields < FORMAT_FIELDS_MAX)
			read_old_field(types, field.bytes, &draft);
	}
	if (reader_failed(&payload))
		return damaged(err);

	const struct catalog_entry *entry;
	int r = catalog_add(types->catalog, &draft.type, &entry, err);
	if (r < 0)
		return r;
	event->type = &entry->type;
	event->values = types->values;
	return 1;
}

static void start_event(struct perfetto_types *types, const struct perfetto_type *type,
			struct event *event)
{
	event->type = &type->entry->type;
	event->values = types->values;
	values_clear(event->type, types->values);
}

int perfetto_types_read(struct perfetto_types *types, const struct wire_field *payload,
			struct event *event, struct error *err)
{
	if (payload->tag == TAG_EVENT_OLD_GENERIC)
		return read_old_generic(types, payload->bytes, event, err);

	const struct perfetto_type *type = id_map_get(&types->by_tag, payload->tag);
	if (payload->tag < TAG_EVENT_GENERIC_FIRST) {
		uint32_t seen_tags = 0;
		struct reader fields = payload->bytes;
		for (struct wire_field field; wire_next(&fields, &field);)
			seen_tags |= field.tag < TAG_FIELD_PUBLIC_LIMIT ? 1u << field.tag : 0;
		int r = find_typed(types, payload->tag, seen_tags, &type, err);
		if (r < 0)
			return r;
	}
	if (!type)
		return 0;

	start_event(types, type, event);
	int r = payload_read(&types->payload, type->entry, &type->form, payload->bytes,
			     reader_over(NULL, 0), types->values);
	return r == -ENOMEM ? error_no_memory(err) : r < 0 ? damaged(err) : 1;
}

int perfetto_types_compact(struct perfetto_types *types, uint32_t tag, struct event *event,
			   struct error *err)
{
	const struct perfetto_type *type;
	int r = find_typed(types, tag, 0, &type, err);
	if (r >= 0)
		start_event(types, type, event);
	return r;
}
