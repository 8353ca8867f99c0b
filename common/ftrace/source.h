/* Where a field's value is in a raw record, and how to read it. */
#pragma once

#include "common/ftrace/event_cursor.h"
#include "common/ftrace/page.h"
#include "common/kernel/format.h"
#include "common/kernel/kernel_names.h"

enum source_type {
	SOURCE_INTEGER,
	SOURCE_INTEGERS,
	SOURCE_TEXT,
	SOURCE_BYTES,
	SOURCE_CODE, /* an address, read as a symbol */
	SOURCE_STACK, /* an array of them */
	SOURCE_CONSTANT, /* a pointer to a string of printk_formats */
	SOURCE_PRINTK, /* the packed arguments of a bprint record */
};

enum source_extent {
	EXTENT_FIXED,
	EXTENT_TRAILING, /* to the end of the record */
	EXTENT_DATA_LOC,
	EXTENT_REL_LOC,
};

struct source {
	enum source_type type;
	enum source_extent extent;
	uint32_t offset;
	uint32_t size; /* of what stands at `offset`; 0 if trailing */
	uint32_t element_bytes;
	bool is_signed;
	bool is_function; /* a symbol is shown without the offset into it */

	/*
	 * An integer elsewhere in the record: a stack's depth, or the address of a printk format.
	 */
	uint32_t other_offset, other_size;

	const struct kallsyms *symbols;
	const struct printk_formats *strings;
};

/* `is_code` says that the print format shows the field as a symbol. The tables are left NULL. */
struct source source_for_field(const struct format *format, const struct format_field *field,
			       bool is_code, unsigned long_bytes);

enum value_kind source_kind(const struct source *source);

/* A record must have this many bytes before the functions below may see it. */
uint32_t source_min_record_bytes(const struct source *source);

/* The bytes of the field, up to the NUL for a text. False if they lie outside the record. */
_must_check_ bool source_locate(const struct source *source, struct record record,
				struct reader *ret);

/* Appends "name", "name+0x1a" or, without a symbol, "0xffffffff81000000". */
void source_put_symbol(const struct source *source, uint64_t address, struct buffer *out);

/*
 * Reads a value for each source. They point into the record and into `scratch`, whose content is
 * replaced. False if the record is damaged, or if `scratch` has failed.
 */
_must_check_ bool sources_read(const struct source *sources, size_t n_sources, struct record record,
			       struct buffer *scratch, struct value *values);
