/* The typed events, as generated from the archive in protos/ftrace. */
#pragma once

#include "common/base/macros.h"

enum schema_type {
	SCHEMA_INT32,
	SCHEMA_INT64,
	SCHEMA_SYMBOL, /* Perfetto looks it up among the interned kernel symbols */
	SCHEMA_STRING,
	SCHEMA_BYTES,
	SCHEMA_REPEATED,
};

struct schema_field {
	const char *name;
	uint32_t tag;
	enum schema_type type;
	bool is_signed;
};

struct schema {
	const char *group, *name;
	uint32_t tag;
	const struct schema_field *fields; /* ends with a NULL name */
};

extern const struct schema schemas[];
extern const size_t n_schemas;

/* Each gives NULL if there is none. schema_field() accepts a NULL schema. */
const struct schema *schema_find(const char *group, const char *name);
const struct schema *schema_with_tag(uint32_t tag);
const struct schema_field *schema_field(const struct schema *schema, const char *name);
