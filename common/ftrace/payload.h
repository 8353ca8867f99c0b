/* An event's values as the fields of a protobuf message, and back. */
#pragma once

#include "common/base/interner.h"
#include "common/ftrace/event_cursor.h"
#include "common/ftrace/form.h"

struct payload_writer {
	struct buffer payload;
	struct buffer supplement; /* the fields that Perfetto must not find in the payload */
	struct interner symbols; /* those of the bundle; an id is the iid */
};

void payload_writer_deinit(struct payload_writer *writer);

/* The typed form, unless there is none or Perfetto would count this event as an error in it. */
const struct form *payload_choose_form(const struct event *event);

/* Replaces the writer's payload and supplement. Either has failed if memory ran out. */
void payload_write(struct payload_writer *writer, const struct form *form,
		   const struct event *event);

/* Replaces the supplement with what CompactSched cannot hold of a switch or a waking. */
void payload_write_compact(struct payload_writer *writer, const struct event *event);

/* Zero-initialise to start. */
struct payload_reader {
	struct value *symbols; /* by iid */
	size_t n_symbols, symbols_capacity;
	struct buffer arrays;
};

void payload_reader_deinit(struct payload_reader *reader);

/* The text is not copied. False if the iid is absurd or memory is out. */
_must_check_ bool payload_reader_set_symbol(struct payload_reader *reader, uint64_t iid,
					    const void *text, size_t size);

/* Sets each of a type's values to zero or to nothing. */
void values_clear(const struct event_type *type, struct value *values);

/*
 * Overwrites the values that a payload and then a supplement hold; either may be empty. They point
 * into those and into the reader, until the next call. Returns 0, -EBADMSG or -ENOMEM.
 */
_must_check_ int payload_read(struct payload_reader *reader, const struct catalog_entry *entry,
			      const struct form *form, struct reader payload,
			      struct reader supplement, struct value *values);
