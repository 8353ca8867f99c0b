/* Decodes the packets of one FTRACE chunk into events, in the order that the kernel wrote them. */
#pragma once

#include "common/ftrace/catalog.h"

struct event_cursor;
struct event_cursor *event_cursor_new(const struct catalog *catalog);
void event_cursor_free(struct event_cursor *cursor);
DEFINE_CLEANUP(struct event_cursor *, event_cursor_free);

/*
 * Passes over the types whose element of `wanted` is false, mostly without decoding them. The array
 * is borrowed, and indexed as the catalog is. NULL, as at first, wants all.
 */
void event_cursor_want(struct event_cursor *cursor, const bool *wanted);

/* Starts on a chunk's packets, which must stay where they are meanwhile. */
void event_cursor_start(struct event_cursor *cursor, struct reader packets);

/* 1 with an event that is valid until the next call, 0 at the end, or a negative errno. */
_must_check_ int event_cursor_next(struct event_cursor *cursor, const struct event **ret,
				   struct error *err);
