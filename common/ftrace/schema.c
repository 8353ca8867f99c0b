#include "common/ftrace/schema.h"

#include "common/base/text.h"

static int compare_names(const void *left, const void *right)
{
	const struct schema *a = left, *b = right;
	int order = strcmp(a->group, b->group);
	return order ? order : strcmp(a->name, b->name);
}

const struct schema *schema_find(const char *group, const char *name)
{
	struct schema key = { .group = group, .name = name };
	return bsearch(&key, schemas, n_schemas, sizeof(*schemas), compare_names);
}

const struct schema *schema_with_tag(uint32_t tag)
{
	for (size_t i = 0; i < n_schemas; i++)
		if (schemas[i].tag == tag)
			return &schemas[i];
	return NULL;
}

const struct schema_field *schema_field(const struct schema *schema, const char *name)
{
	if (!schema)
		return NULL;
	for (const struct schema_field *field = schema->fields; field->name; field++)
		if (text_equal(field->name, name))
			return field;
	return NULL;
}
