/*
 * The event types of a session or a file: their tags, fields and value names. It is append-only
 * and keyed by group, name and layout, so a tag never changes its meaning. It is stored in META
 * chunks. Once built it is immutable, and any thread may read it.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/reader.h"

/* The numbers are part of the file format. */
enum value_kind {
	VALUE_INT, /* `i` */
	VALUE_UINT, /* `u` */
	VALUE_TEXT, /* `n` bytes at `data`; no NUL, and not necessarily UTF-8 */
	VALUE_BYTES, /* `n` bytes at `data` */
	VALUE_INTS, /* `n` int64_t at `data` */
	VALUE_UINTS, /* `n` uint64_t at `data` */
	VALUE_TEXTS, /* `n` struct value of kind VALUE_TEXT at `data`: a stack */
};

struct value_names;

struct event_field {
	const char *name; /* the kernel's */
	enum value_kind kind;
	const struct value_names *names; /* for an enum or flags; else NULL */
};

struct event_type {
	size_t index; /* in the catalog */
	const char *group, *name;
	const char *full_name; /* group/name */
	const struct event_field *fields; /* in the kernel's order, without the common_ ones */
	size_t n_fields;
	const char *fallback; /* why an event that has a schema is not typed; else NULL */
};

struct catalog;
struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);
DEFINE_CLEANUP(struct catalog *, catalog_free);

size_t catalog_count(const struct catalog *catalog);
const struct event_type *catalog_type(const struct catalog *catalog, size_t index);

/* The index of the field with this name, or -1. */
int event_type_field(const struct event_type *type, const char *name);

/* Appends framed packets for a META chunk. */
void catalog_put_packets(const struct catalog *catalog, struct buffer *out);
/* Takes in the types in a run of framed packets, and ignores other packets. */
_must_check_ int catalog_load(struct catalog *catalog, struct reader packets, struct error *err);

/*
 * Adds the types of `from` that `catalog` lacks. Gives a heap array with the index in `catalog` of
 * each type of `from`.
 */
_must_check_ int catalog_merge(struct catalog *catalog, const struct catalog *from,
			       size_t **ret_indexes, struct error *err);
