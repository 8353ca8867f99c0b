/* A tracefs `format` file, parsed. Nothing is assumed about ids, offsets, widths or signs. */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#define FORMAT_MAX_BYTES MIB
#define FORMAT_FIELDS_MAX 512
#define FORMAT_NAME_MAX_BYTES 255
/* Bounds every offset and size, those of events/header_page too. */
#define FORMAT_RECORD_MAX_BYTES (16 * MIB)

enum field_storage {
	FIELD_INLINE,
	FIELD_DATA_LOC,
	FIELD_REL_LOC,
};

struct format_field {
	char *name;
	char *type; /* as declared, without the name, the brackets or __data_loc */
	uint32_t offset, size;
	enum field_storage storage;
	bool is_signed, is_array;
	uint32_t n_elements; /* of an inline array; 0 if not stated as a number */
};

struct format {
	char *group, *name;
	uint32_t id;
	struct format_field *fields; /* the common_ ones included */
	size_t n_fields;
	char *print_fmt; /* all that follows "print fmt: "; may be empty */
};

_must_check_ int format_parse(const char *group, const char *text, size_t size, struct format **ret,
			      struct error *err);
/* For a text that has only fields, such as events/header_page. */
_must_check_ int format_parse_fields(const char *text, size_t size, struct format **ret,
				     struct error *err);
void format_free(struct format *format);
DEFINE_CLEANUP(struct format *, format_free);

const struct format_field *format_find(const struct format *format, const char *name);
