/* The event classes of a CTF export: what each type of ours is called there, and its fields. */
#pragma once

#include "common/base/id_map.h"
#include "common/ftrace/event_cursor.h"

/* The ids of the classes that every export has; those of events follow. */
enum {
	CTF_CLASS_STATEDUMP,
	CTF_CLASS_FIRST_EVENT,
};

/* Zero-initialise, and set `catalog`. */
struct ctf_classes {
	const struct catalog *catalog;
	struct id_map by_key; /* to the id, on the heap */
	uint32_t n_classes;
	struct buffer metadata; /* their declarations */
};

void ctf_classes_deinit(struct ctf_classes *classes);

/* The id of the event's class, which is declared when it is first met. */
_must_check_ int ctf_classes_find(struct ctf_classes *classes, const struct event *event,
				  uint32_t *ret_id, struct error *err);

/* Appends the event's fields as its class declares them. */
void ctf_put_fields(struct buffer *out, const struct event *event);

/* A string in a stream: UTF-8, up to the first NUL. And one in the metadata, with its quotes. */
void ctf_put_string(struct buffer *out, const void *bytes, size_t size);
void ctf_put_literal(struct buffer *out, const char *text);
