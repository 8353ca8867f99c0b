/*
 * The event types of a session or a file: their tags, fields and value names. It is append-only
 * and keyed by group, name and layout, so a tag never changes its meaning. It is stored in META
 * chunks. Once built it is immutable, and any thread may read it.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/reader.h"
#include "common/kernel/event.h"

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
