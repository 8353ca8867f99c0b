#include "common/kernel/format.h"

#include <ctype.h>

#include "common/base/text.h"

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* Names end up in protobuf strings, paths and terminals. */
static bool is_plain_name(const char *name)
{
	size_t length = 0;
	for (; name[length]; length++)
		if (name[length] <= ' ' || name[length] > '~' || name[length] == '/')
			return false;
	return length > 0 && length <= FORMAT_NAME_MAX_BYTES;
}

/* Reads the number of "key:N;". */
static bool find_number(const char *text, const char *key, uint32_t *ret)
{
	const char *at = strstr(text, key);
	if (!at)
		return false;

	at += strlen(key);
	char *end;
	unsigned long long value = strtoull(at, &end, 10);
	if (end == at || *end != ';' || value > FORMAT_RECORD_MAX_BYTES)
		return false;
	*ret = (uint32_t)value;
	return true;
}

/* Cuts the brackets off the end of `text`, if there are any. They may hold any C expression. */
static void cut_brackets(char *text, struct format_field *field)
{
	char *open = strchr(text, '[');
	if (!open || !text_ends_with(text, "]"))
		return;

	text[strlen(text) - 1] = '\0';
	*open = '\0';
	field->is_array = true;

	uint64_t count;
	if (text_to_uint(open + 1, FORMAT_RECORD_MAX_BYTES, &count))
		field->n_elements = (uint32_t)count;
}

static char *cut_storage(char *declaration, struct format_field *field)
{
	const char *rest;
	if ((rest = text_after(declaration, "__data_loc ")))
		field->storage = FIELD_DATA_LOC;
	else if ((rest = text_after(declaration, "__rel_loc ")))
		field->storage = FIELD_REL_LOC;
	else
		return declaration;

	field->is_array = true;
	return declaration + (rest - declaration);
}

/* "unsigned long args[6]", "__data_loc char[] name", "const char *fmt" */
static int parse_declaration(char *declaration, struct format_field *field, struct error *err)
{
	declaration = cut_storage(text_trim(declaration), field);
	cut_brackets(declaration, field);
	declaration = text_trim(declaration);

	char *name = declaration + strlen(declaration);
	while (name > declaration && (is_word_character(name[-1]) || name[-1] == '.'))
		name--;
	if (!is_plain_name(name))
		return error_say(err, -EBADMSG, "a field has no name");
	field->name = strdup(name);

	*name = '\0';
	char *type = text_trim(declaration);
	cut_brackets(type, field);
	field->type = strdup(text_trim(type));
	return field->name && field->type ? 0 : error_no_memory(err);
}

static int parse_field(struct format *format, size_t *capacity, char *text, struct error *err)
{
	if (format->n_fields == FORMAT_FIELDS_MAX)
		return error_say(err, -E2BIG, "more than %d fields", FORMAT_FIELDS_MAX);
	if (!array_reserve(format->fields, *capacity, format->n_fields + 1))
		return error_no_memory(err);
	struct format_field *field = &format->fields[format->n_fields++];
	*field = (struct format_field){ 0 };

	char *rest = strchr(text, ';');
	if (!rest || !find_number(rest, "offset:", &field->offset) ||
	    !find_number(rest, "size:", &field->size))
		return error_say(err, -EBADMSG, "a field has no usable offset or size");

	uint32_t sign;
	field->is_signed = find_number(rest, "signed:", &sign) && sign;

	*rest = '\0';
	int r = parse_declaration(text, field, err);
	if (r < 0)
		return r;
	if (field->storage != FIELD_INLINE && field->size != sizeof(uint32_t))
		return error_say(err, -EBADMSG, "the location of %s has %u bytes, not 4",
				 field->name, field->size);
	return 0;
}

/* Fills in what `text` holds of a name, an id, fields and a print format. */
static int parse_lines(struct format *format, char *text, struct error *err)
{
	size_t capacity = 0;
	for (unsigned number = 1; text; number++) {
		/* The print format comes last, and its strings may hold newlines. */
		if (text_after(text, "print fmt:")) {
			format->print_fmt = strdup(text_trim(text + strlen("print fmt:")));
			return format->print_fmt ? 0 : error_no_memory(err);
		}

		char *line = text_trim(strsep(&text, "\n"));
		uint64_t id;
		if (text_after(line, "name:") && !format->name) {
			format->name = strdup(text_trim(line + strlen("name:")));
			if (!format->name)
				return error_no_memory(err);
		} else if (text_after(line, "ID:")) {
			if (text_to_uint(text_trim(line + strlen("ID:")), UINT16_MAX, &id))
				format->id = (uint32_t)id;
		} else if (text_after(line, "field:") || text_after(line, "field special:")) {
			int r = parse_field(format, &capacity, strchr(line, ':') + 1, err);
			if (r < 0)
				return error_prefix(err, r, "line %u", number);
		}
	}

	format->print_fmt = strdup("");
	return format->print_fmt ? 0 : error_no_memory(err);
}

int format_parse_fields(const char *text, size_t size, struct format **ret, struct error *err)
{
	if (size > FORMAT_MAX_BYTES)
		return error_say(err, -EFBIG, "a format of %zu bytes is too long", size);

	_cleanup_(format_freep) struct format *format = calloc(1, sizeof(*format));
	_cleanup_free_ char *copy = strndup(size ? text : "", size);
	if (!format || !copy)
		return error_no_memory(err);
	format->id = UINT32_MAX;

	int r = parse_lines(format, copy, err);
	if (r < 0)
		return r;
	*ret = take_ptr(format);
	return 0;
}

int format_parse(const char *group, const char *text, size_t size, struct format **ret,
		 struct error *err)
{
	if (!is_plain_name(group))
		return error_say(err, -EBADMSG, "an event group has no usable name");

	_cleanup_(format_freep) struct format *format = NULL;
	int r = format_parse_fields(text, size, &format, err);
	if (r < 0)
		return error_prefix(err, r, "a format of group %s", group);
	if (!format->name || !is_plain_name(format->name))
		return error_say(err, -EBADMSG, "a format of group %s has no usable name", group);
	if (format->id == UINT32_MAX)
		return error_say(err, -EBADMSG, "the format of %s/%s has no usable ID", group,
				 format->name);

	format->group = strdup(group);
	if (!format->group)
		return error_no_memory(err);
	*ret = take_ptr(format);
	return 0;
}

void format_free(struct format *format)
{
	if (!format)
		return;

	for (size_t i = 0; i < format->n_fields; i++) {
		free(format->fields[i].name);
		free(format->fields[i].type);
	}
	free(format->fields);
	free(format->group);
	free(format->name);
	free(format->print_fmt);
	free(format);
}

const struct format_field *format_find(const struct format *format, const char *name)
{
	for (size_t i = 0; i < format->n_fields; i++)
		if (text_equal(format->fields[i].name, name))
			return &format->fields[i];
	return NULL;
}
