#include "common/kernel/value_names.h"

#include "common/kernel/event.h"
#include "common/kernel/name_program.h"

#define VALUE_NAMES_MAX_BYTES MIB

/* As stored: the field's name, a NUL, and the program. */
struct value_names {
	size_t size, code_at;
	char bytes[];
};

struct value_names *value_names_new(const char *field, const void *code, size_t size)
{
	size_t code_at = strlen(field) + 1;
	struct value_names *names = malloc(sizeof(*names) + code_at + size);
	if (!names)
		return NULL;
	names->size = code_at + size;
	names->code_at = code_at;
	memcpy(names->bytes, field, code_at);
	memcpy(names->bytes + code_at, code, size);
	return names;
}

void value_names_free(struct value_names *names)
{
	free(names);
}

void value_names_store(const struct value_names *names, struct buffer *out)
{
	buffer_put(out, names->bytes, names->size);
}

int value_names_load(struct reader bytes, struct value_names **ret, struct error *err)
{
	const char *field = reader_string(&bytes);
	if (reader_failed(&bytes) || reader_left(&bytes) > VALUE_NAMES_MAX_BYTES)
		return error_say(err, -EBADMSG, "a field's table of names is damaged");

	struct value_names *names = value_names_new(field, bytes.at, reader_left(&bytes));
	if (!names)
		return error_no_memory(err);
	*ret = names;
	return 0;
}

static bool render(const struct value_names *names, uint64_t value, const struct event *event,
		   struct buffer *out)
{
	if (!names)
		return false;
	struct name_input input = { .field = names->bytes, .value = value, .event = event };
	return name_program_run(
		reader_over(names->bytes + names->code_at, names->size - names->code_at), &input,
		out);
}

bool value_names_render(const struct value_names *names, uint64_t value, struct buffer *out)
{
	return render(names, value, NULL, out);
}

bool value_names_render_field(const struct event *event, size_t field, struct buffer *out)
{
	const struct value *value = &event->values[field];
	return (value->kind == VALUE_INT || value->kind == VALUE_UINT) &&
	       render(event->type->fields[field].names, value->u, event, out);
}
