#include "client/export/ctf_class.h"

#include <ctype.h>

#include "common/base/interner.h"
#include "common/base/text.h"
#include "common/kernel/value_names.h"

#define SYSCALLS_MAX 4096
#define NAME_BYTES 256

void ctf_classes_deinit(struct ctf_classes *classes)
{
	id_map_foreach(slot, &classes->by_key)
		free(slot->value);
	id_map_deinit(&classes->by_key);
	buffer_deinit(&classes->metadata);
}

void ctf_put_string(struct buffer *out, const void *bytes, size_t size)
{
	if (size)
		text_put_utf8(out, bytes, strnlen(bytes, size));
	buffer_put(out, "", 1);
}

void ctf_put_literal(struct buffer *out, const char *text)
{
	buffer_put_text(out, "\"");
	for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
		length = text_utf8_length(text, left);
		if (length == 0 || iscntrl((unsigned char)*text))
			buffer_put_text(out, "?");
		else if (*text == '"' || *text == '\\')
			buffer_printf(out, "\\%c", *text);
		else
			buffer_put(out, text, length);
		length = MAX(length, 1);
	}
	buffer_put_text(out, "\"");
}

static bool can_stand_bare(const char *name)
{
	static const char keywords[] =
		" align callsite char clock const double enum env event float floating_point int"
		" integer long short signed stream string struct trace typealias typedef unsigned"
		" variant void ";
	char word[NAME_BYTES + 2];
	snprintf(word, sizeof(word), " %s ", name);
	return isalpha((unsigned char)*name) && !text_ends_with(name, "_t") &&
	       !strstr(keywords, word);
}

/*
 * Makes `name` an identifier that is not in `used`, notes it there, and gives what to put before
 * it. Readers strip one leading underscore, so a name gets one, and keywords survive. But
 * babeltrace2 takes the declaration `_x` for a repeat of an earlier `__x`, so that one goes bare.
 */
static const char *claim_name(struct interner *used, char *name, struct buffer *out)
{
	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';

	size_t length = strlen(name);
	for (size_t n = 2;; n++) {
		char declared[NAME_BYTES + 1];
		snprintf(declared, sizeof(declared), "_%s", name);
		bool shadowed = interner_find(used, declared, strlen(declared));
		if (!interner_find(used, name, strlen(name)) &&
		    (!shadowed || can_stand_bare(name))) {
			out->failed |= !interner_text(used, name);
			return shadowed ? "" : "_";
		}
		snprintf(name + length, NAME_BYTES - length, "_%zu", n);
	}
}

/* In the scheduler's events a "pid" is a thread's id, which readers expect as "tid". */
static void field_name(const struct event_type *type, size_t index, char *ret)
{
	text_copy(ret, NAME_BYTES / 2, type->fields[index].name);
	if (text_equal(type->group, "sched") &&
	    (text_equal(ret, "pid") || text_ends_with(ret, "_pid")))
		ret[strlen(ret) - strlen("pid")] = 't';
}

static void declare_fields(const struct event_type *type, struct buffer *out)
{
	static const char *const element_types[] = {
		[VALUE_INT] = "int64_t",   [VALUE_UINT] = "uint64_t", [VALUE_TEXT] = "string",
		[VALUE_BYTES] = "uint8_t", [VALUE_INTS] = "int64_t",  [VALUE_UINTS] = "uint64_t",
		[VALUE_TEXTS] = "string",
	};
	_cleanup_(interner_deinit) struct interner used = { 0 };
	for (size_t i = 0; i < type->n_fields; i++) {
		enum value_kind kind = type->fields[i].kind;
		char name[NAME_BYTES], length[NAME_BYTES];
		field_name(type, i, name);
		const char *prefix = claim_name(&used, name, out);
		if (kind == VALUE_INT || kind == VALUE_UINT || kind == VALUE_TEXT) {
			buffer_printf(out, "\t\t%s %s%s;\n", element_types[kind], prefix, name);
			continue;
		}
		snprintf(length, NAME_BYTES - 32, "_%s_length", name);
		claim_name(&used, length, out);
		buffer_printf(out, "\t\tuint32_t _%s;\n\t\t%s %s%s[_%s];\n", length,
			      element_types[kind], prefix, name, length);
	}
}

void ctf_put_fields(struct buffer *out, const struct event *event)
{
	for (size_t i = 0; i < event->type->n_fields; i++) {
		const struct value *value = &event->values[i];
		enum value_kind kind = event->type->fields[i].kind;
		if (kind == VALUE_INT || kind == VALUE_UINT) {
			buffer_put(out, &value->u, sizeof(value->u));
			continue;
		}
		if (kind == VALUE_TEXT) {
			ctf_put_string(out, value->data, value->n);
			continue;
		}

		uint32_t n = (uint32_t)value->n;
		buffer_put(out, &n, sizeof(n));
		if (kind != VALUE_TEXTS)
			buffer_put(out, value->data,
				   kind == VALUE_BYTES ? n : n * sizeof(uint64_t));
		for (uint32_t j = 0; kind == VALUE_TEXTS && j < n; j++) {
			const struct value *text = (const struct value *)value->data + j;
			ctf_put_string(out, text->data, text->n);
		}
	}
}

/* The field with the number of the call, if this is the entry to any system call; else -1. */
static int syscall_field(const struct event_type *type)
{
	if (!text_equal(type->name, "sys_enter") || !text_equal(type->group, "raw_syscalls"))
		return -1;
	return event_type_field(type, "id");
}

static bool name_is_shared(const struct catalog *catalog, const struct event_type *type)
{
	for (size_t i = 0; i < catalog_count(catalog); i++) {
		const struct event_type *other = catalog_type(catalog, i);
		if (text_equal(other->name, type->name) && !text_equal(other->group, type->group))
			return true;
	}
	return false;
}

static void put_class_name(const struct catalog *catalog, const struct event *event,
			   bool syscall_is_known, struct buffer *out)
{
	const struct event_type *type = event->type;
	bool per_syscall = text_equal(type->group, "syscalls");
	int field = syscall_field(type);
	if (field >= 0) {
		buffer_put_text(out, "sys_");
		if (!syscall_is_known || !type->fields[field].names ||
		    !value_names_render_field(event, (size_t)field, out))
			buffer_put_text(out, "unknown");
	} else if (per_syscall && text_after(type->name, "sys_enter_")) {
		buffer_printf(out, "sys_%s", text_after(type->name, "sys_enter_"));
	} else if (text_equal(type->full_name, "raw_syscalls/sys_exit") ||
		   (per_syscall && text_after(type->name, "sys_exit_"))) {
		buffer_put_text(out, "exit_syscall");
	} else if (name_is_shared(catalog, type)) {
		buffer_printf(out, "%s_%s", type->group, type->name);
	} else {
		buffer_put_text(out, type->name);
	}
}

int ctf_classes_find(struct ctf_classes *classes, const struct event *event, uint32_t *ret_id,
		     struct error *err)
{
	int field = syscall_field(event->type);
	uint64_t syscall = field < 0 ? 0 : MIN(event->values[field].u, SYSCALLS_MAX);
	uint64_t key = (uint64_t)event->type->index << 32 | syscall;
	uint32_t *id = id_map_get(&classes->by_key, key);
	if (id) {
		*ret_id = *id;
		return 0;
	}

	id = malloc(sizeof(*id));
	if (!id || !id_map_put(&classes->by_key, key, id)) {
		free(id);
		return error_no_memory(err);
	}
	*ret_id = *id = CTF_CLASS_FIRST_EVENT + classes->n_classes++;

	_cleanup_buffer_ struct buffer name = { 0 };
	put_class_name(classes->catalog, event, syscall < SYSCALLS_MAX, &name);
	struct buffer *out = &classes->metadata;
	buffer_put_text(out, "\nevent {\n\tname = ");
	ctf_put_literal(out, buffer_text(&name));
	buffer_printf(out, ";\n\tid = %u;\n\tstream_id = 0;\n\tfields := struct {\n", *id);
	declare_fields(event->type, out);
	buffer_put_text(out, "\t};\n};\n");
	return out->failed || name.failed ? error_no_memory(err) : 0;
}
