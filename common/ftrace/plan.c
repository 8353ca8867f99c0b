/*
 * Joins a format with its schema, by field name, into a catalog type and the sources of its values.
 */
#include "common/ftrace/plan.h"

#include "common/base/text.h"
#include "common/ftrace/schema.h"
#include "common/kernel/value_names.h"

/* A type in the making. The arrays have an element for each field that is not a common one. */
struct draft {
	const struct format *format;
	const struct schema *schema;
	Tracedd__EventType type;
	Tracedd__EventField *fields, **field_pointers;
	const struct format_field **declarations;
	char fallback[2 * FORMAT_NAME_MAX_BYTES];
};

static void draft_deinit(struct draft *draft)
{
	for (size_t i = 0; i < draft->type.n_fields; i++)
		free(draft->fields[i].value_names.data);
	free(draft->fields);
	free(draft->field_pointers);
	free(draft->declarations);
}

static void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	free(plan->steps);
	free(plan->sources);
	free(plan);
}
DEFINE_CLEANUP(struct plan *, plan_free);

int plan_set_new(const char *header_page, size_t size, struct catalog *catalog,
		 struct kernel_names *names, struct plan_set **ret, struct error *err)
{
	struct page_layout page;
	int r = page_layout_parse(header_page, size, &page, err);
	if (r < 0)
		return r;

	struct plan_set *plans = malloc(sizeof(*plans));
	if (!plans)
		return error_no_memory(err);
	*plans = (struct plan_set){ .page = page, .catalog = catalog, .names = names };
	*ret = plans;
	return 0;
}

void plan_set_free(struct plan_set *plans)
{
	if (!plans)
		return;
	for (size_t id = 0; id < plans->n_ids; id++)
		plan_free(plans->by_id[id]);
	free(plans->by_id);
	free(plans);
}

size_t plan_set_page_bytes(const struct plan_set *plans)
{
	return plans->page.page_bytes;
}

void plan_set_use_abis(struct plan_set *plans, struct abi_history *abis)
{
	plans->abis = abis;
}

static bool find_common(const struct format *format, const char *name, uint32_t size,
			struct plan *plan, uint32_t *ret_offset)
{
	const struct format_field *field = format_find(format, name);
	if (!field || field->size != size || field->storage != FIELD_INLINE)
		return false;
	*ret_offset = field->offset;
	plan->min_record_bytes = MAX(plan->min_record_bytes, field->offset + size);
	return true;
}

static int plan_common_fields(struct plan *plan, const struct format *format, struct error *err)
{
	/* The id picks the format, so it alone cannot move. */
	uint32_t id_offset;
	if (!find_common(format, "common_type", 2, plan, &id_offset) || id_offset != 0)
		return error_say(err, -EBADMSG, "it does not start with a common_type of 2 bytes");
	if (!find_common(format, "common_pid", 4, plan, &plan->tid_offset))
		return error_say(err, -EBADMSG, "it has no common_pid of 4 bytes");

	if (find_common(format, "common_flags", 1, plan, &plan->flags_offset))
		plan->context_mask |= 0x00ff;
	if (find_common(format, "common_preempt_count", 1, plan, &plan->preempt_offset))
		plan->context_mask |= 0xff00;
	return 0;
}

static struct source make_source(const struct plan_set *plans, const struct draft *draft,
				 const struct format_field *field, bool is_code, bool load)
{
	const struct schema_field *wanted = schema_field(draft->schema, field->name);
	bool is_function = wanted && wanted->type == SCHEMA_SYMBOL;
	struct source source = source_for_field(draft->format, field, is_code || is_function,
						plans->page.long_bytes);
	source.is_function = is_function;

	if (source.type == SOURCE_CODE || source.type == SOURCE_STACK ||
	    source.type == SOURCE_PRINTK)
		source.symbols = kernel_names_symbols(plans->names, load);
	if (source.type == SOURCE_CONSTANT || source.type == SOURCE_PRINTK)
		source.strings = kernel_names_strings(plans->names, load);
	return source;
}

static bool draft_add_field(struct draft *draft, const struct format_field *declaration,
			    enum value_kind kind, const struct value_names *names)
{
	size_t at = draft->type.n_fields++;
	Tracedd__EventField *field = &draft->fields[at];
	tracedd__event_field__init(field);
	field->name = declaration->name;
	field->kind = (Tracedd__EventField__Kind)kind;
	draft->field_pointers[at] = field;
	draft->declarations[at] = declaration;

	struct buffer stored = { 0 };
	if (names && kind <= VALUE_UINT)
		value_names_store(names, &stored);
	field->value_names = (ProtobufCBinaryData){ .len = stored.size, .data = stored.data };
	return !stored.failed;
}

static int plan_own_fields(struct plan *plan, const struct plan_set *plans, struct draft *draft,
			   enum plan_flags flags, struct error *err)
{
	const struct format *format = draft->format;
	size_t n = format->n_fields;
	_cleanup_free_ struct field_meaning *meanings = calloc(n, sizeof(*meanings));
	plan->sources = calloc(n, sizeof(*plan->sources));
	draft->fields = calloc(n, sizeof(*draft->fields));
	draft->type.fields = draft->field_pointers = calloc(n, sizeof(*draft->field_pointers));
	draft->declarations = calloc(n, sizeof(*draft->declarations));
	if (!meanings || !plan->sources || !draft->fields || !draft->field_pointers ||
	    !draft->declarations)
		return error_no_memory(err);

	int r = format_find_meanings(format, plans->names, meanings, err);
	if (r < 0)
		return r;

	for (size_t i = 0; i < n; i++) {
		const struct format_field *field = &format->fields[i];
		if (r >= 0 && !text_after(field->name, "common_")) {
			struct source *source = &plan->sources[draft->type.n_fields];
			*source = make_source(plans, draft, field, meanings[i].is_code,
					      !(flags & PLAN_INCIDENTAL));
			plan->min_record_bytes =
				MAX(plan->min_record_bytes, source_min_record_bytes(source));
			if (!draft_add_field(draft, field, source_kind(source), meanings[i].names))
				r = error_no_memory(err);
		}
		value_names_free(meanings[i].names);
	}
	return r;
}

/* Whether a field can go under the schema's tag without loss, and in which encoding. */
static bool fit_field(const struct schema_field *wanted, const struct source *source,
		      const char *type, enum encoding *ret)
{
	enum value_kind kind = source_kind(source);
	switch (wanted->type) {
	case SCHEMA_STRING:
		*ret = ENCODING_STRING;
		return kind == VALUE_TEXT;
	case SCHEMA_BYTES:
		*ret = ENCODING_RAW;
		return kind == VALUE_TEXT || kind == VALUE_BYTES;
	case SCHEMA_REPEATED:
		*ret = ENCODING_REPEATED;
		return source->type == SOURCE_INTEGERS;
	default:
		break;
	}

	bool is_device = text_equal(type, "dev_t") && source->size == 4 && kind == VALUE_UINT;
	*ret = source->type == SOURCE_CODE ? ENCODING_SYMBOL
	       : is_device		   ? ENCODING_DEVICE
					   : ENCODING_VARINT;
	if (source->type != SOURCE_INTEGER)
		return source->type == SOURCE_CODE;
	return wanted->type == SCHEMA_INT64 || (wanted->type == SCHEMA_INT32 && source->size <= 4);
}

static enum encoding private_encoding(const struct source *source)
{
	if (source->type == SOURCE_CODE)
		return ENCODING_SYMBOL;
	if (source->type == SOURCE_INTEGERS)
		return ENCODING_REPEATED;
	enum value_kind kind = source_kind(source);
	return kind == VALUE_TEXT ? ENCODING_RAW : encoding_for_kind(kind);
}

/* Gives each field its typed tag. Sets the fallback if the result would mislead Perfetto. */
static void draft_join(struct draft *draft, const struct source *sources)
{
	uint32_t taken = 0;
	unsigned n_fits = 0, n_misfits = 0;
	const char *misfit = NULL;

	for (size_t i = 0; i < draft->type.n_fields; i++) {
		Tracedd__EventField *field = &draft->fields[i];
		const struct schema_field *wanted = schema_field(draft->schema, field->name);
		wanted = wanted && !(taken >> wanted->tag & 1) ? wanted : NULL;

		enum encoding encoding;
		if (wanted &&
		    fit_field(wanted, &sources[i], draft->declarations[i]->type, &encoding)) {
			field->typed_tag = wanted->tag;
			taken |= UINT32_C(1) << wanted->tag;
			n_fits++;
		} else {
			field->typed_tag = TAG_FIELD_PRIVATE_FIRST + (uint32_t)i;
			encoding = private_encoding(&sources[i]);
			n_misfits += wanted != NULL;
			misfit = wanted ? field->name : misfit;
		}
		field->typed_encoding = (Tracedd__EventField__Encoding)encoding;
	}

	draft->type.typed_tag = draft->schema->tag;
	const struct schema_field *pid = schema_field(draft->schema, "pid");
	if (text_equal(draft->schema->name, "task_rename") && !(taken >> pid->tag & 1))
		draft->type.tid_tag = pid->tag;

	bool is_sched = compact_holds(draft->schema->tag, SWITCH_PREV_COMM);
	if (n_misfits > n_fits)
		snprintf(draft->fallback, sizeof(draft->fallback),
			 "most of its fields have changed their types, among them %s", misfit);
	else if (n_fits == 0 && draft->type.n_fields > 0 && draft->schema->fields[0].name)
		text_copy(draft->fallback, sizeof(draft->fallback),
			  "it has none of the known fields");
	else if (is_sched && !stored_type_is_compact(&draft->type))
		text_copy(
			draft->fallback, sizeof(draft->fallback),
			"a field that scheduling tracks need is missing, or has changed its type");
}

static void draft_make_generic(struct draft *draft)
{
	draft->type.typed_tag = draft->type.tid_tag = 0;
	draft->type.fallback = draft->fallback;
	for (size_t i = 0; i < draft->type.n_fields; i++) {
		draft->fields[i].typed_tag = 0;
		draft->fields[i].typed_encoding = TRACEDD__EVENT_FIELD__ENCODING__VARINT;
	}
}

/* Within a bundle, a typed tag must mean one type. */
static bool tag_is_taken(const struct plan_set *plans, uint32_t tag, uint32_t except_id)
{
	for (size_t id = 0; id < plans->n_ids; id++)
		if (plans->by_id[id] && id != except_id &&
		    plans->by_id[id]->entry->typed.tag == tag)
			return true;
	return false;
}

static int add_abi_type(struct plan *plan, const struct plan_set *plans, struct draft *draft,
			Tracedd__EventField *number, enum syscall_abi abi, struct error *err)
{
	_cleanup_buffer_ struct buffer code = { 0 };
	syscall_put_names(kernel_names_machine(plans->names), abi, number->name, &code);
	_cleanup_(value_names_freep) struct value_names *names =
		code.size ? value_names_new(number->name, code.data, code.size) : NULL;
	struct buffer stored = { 0 };
	if (names)
		value_names_store(names, &stored);
	free(number->value_names.data);
	number->value_names = (ProtobufCBinaryData){ .len = stored.size, .data = stored.data };
	if (code.failed || stored.failed || (code.size && !names))
		return error_no_memory(err);

	draft->type.syscall_abi = abi;
	return catalog_add(plans->catalog, &draft->type, &plan->by_abi[abi], err);
}

/* Perfetto would give any typed call its native name, so the other numberings are generic. */
static int plan_other_abis(struct plan *plan, const struct plan_set *plans, struct draft *draft,
			   struct error *err)
{
	int number = event_type_field(&plan->entry->type, "id");
	int arguments = event_type_field(&plan->entry->type, "args");
	if (number < 0 || plan->sources[number].size != 8 ||
	    (arguments >= 0 && plan->sources[arguments].size != 8 * SYSCALL_ARGUMENTS))
		return 0;
	plan->number_offset = plan->sources[number].offset;
	plan->arguments_offset = arguments >= 0 ? plan->sources[arguments].offset : 0;
	plan->by_abi[SYSCALL_ABI_NATIVE] = plan->entry;

	draft_make_generic(draft);
	int r = 0;
	for (enum syscall_abi abi = SYSCALL_ABI_COMPAT; abi < N_SYSCALL_ABIS && r >= 0; abi++)
		r = add_abi_type(plan, plans, draft, &draft->fields[number], abi, err);
	return r;
}

static int plan_compile(struct plan *plan, const struct plan_set *plans,
			const struct format *format, enum plan_flags flags, struct error *err)
{
	_cleanup_(draft_deinit) struct draft draft = {
		.format = format,
		.schema = schema_find(format->group, format->name),
		.type = TRACEDD__EVENT_TYPE__INIT,
	};
	draft.type.group = format->group;
	draft.type.name = format->name;

	int r = plan_common_fields(plan, format, err);
	if (r >= 0)
		r = plan_own_fields(plan, plans, &draft, flags, err);
	if (r < 0)
		return r;

	if (draft.schema && tag_is_taken(plans, draft.schema->tag, format->id))
		text_copy(draft.fallback, sizeof(draft.fallback),
			  "another event has the same name");
	else if (draft.schema)
		draft_join(&draft, plan->sources);
	if (draft.fallback[0])
		draft_make_generic(&draft);

	r = catalog_add(plans->catalog, &draft.type, &plan->entry, err);
	if (r >= 0 && plans->abis && text_equal(format->group, "raw_syscalls"))
		r = plan_other_abis(plan, plans, &draft, err);
	return r < 0 ? r : plan_choose_path(plan, err);
}

int plan_set_add(struct plan_set *plans, const struct format *format, enum plan_flags flags,
		 struct error *err)
{
	if (!array_reserve(plans->by_id, plans->capacity, (size_t)format->id + 1))
		return error_no_memory(err);
	while (plans->n_ids <= format->id)
		plans->by_id[plans->n_ids++] = NULL;

	struct plan **slot = &plans->by_id[format->id];
	const struct event_type *other = *slot ? &(*slot)->entry->type : NULL;
	if (other &&
	    !(text_equal(other->group, format->group) && text_equal(other->name, format->name)))
		return error_say(err, -EEXIST, "%s/%s has the same ID as %s", format->group,
				 format->name, other->full_name);

	_cleanup_(plan_freep) struct plan *plan = calloc(1, sizeof(*plan));
	if (!plan)
		return error_no_memory(err);
	int r = plan_compile(plan, plans, format, flags, err);
	if (r < 0)
		return error_prefix(err, r, "the format of %s/%s", format->group, format->name);

	plans->n_fields_max = MAX(plans->n_fields_max, plan->entry->type.n_fields);
	plan_free(*slot);
	*slot = take_ptr(plan);
	return 0;
}
