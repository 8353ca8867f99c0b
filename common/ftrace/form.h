/*
 * How the events of a catalog's types look on the wire; internal to this folder. Every type has a
 * generic form, which follows from the kinds of its fields, and may have a typed one.
 */
#pragma once

#include "common/ftrace/catalog.h"
#include "common/ftrace/tags.h"
#include "protos/catalog.pb-c.h"

#define CATALOG_TYPES_MAX 65536
#define THREAD_FIELDS_MAX 4

/* As EventField.Encoding in protos/catalog.proto, which describes them. */
enum encoding {
	ENCODING_VARINT,
	ENCODING_DEVICE,
	ENCODING_STRING,
	ENCODING_RAW,
	ENCODING_SYMBOL,
	ENCODING_REPEATED,
	ENCODING_LIST,
	ENCODING_LINES,
};

struct field_form {
	uint32_t tag; /* 0 for a field that goes in the supplement */
	enum encoding encoding;
};

struct form {
	uint32_t tag; /* in FtraceEvent; 0 if the type lacks this form */
	uint32_t tid_tag;
	struct field_form *fields;
	int16_t position_by_tag[TAG_FIELD_PUBLIC_LIMIT]; /* -1 for none */
};

/* The tags of the two typed events that have a compact form too. */
enum {
	SWITCH_PREV_COMM = 1,
	SWITCH_PREV_PID = 2,
	SWITCH_PREV_PRIO = 3,
	SWITCH_PREV_STATE = 4,
	SWITCH_NEXT_COMM = 5,
	SWITCH_NEXT_PID = 6,
	SWITCH_NEXT_PRIO = 7,

	WAKING_COMM = 1,
	WAKING_PID = 2,
	WAKING_PRIO = 3,
	WAKING_TARGET_CPU = 5,

	PRINT_BUF = 2,
};

struct catalog_entry {
	struct event_type type;
	struct form typed, generic;
	bool has_arrays;
	/* A typed switch or waking with all the fields that CompactSched holds. */
	bool is_compact;
	uint32_t note_kind; /* an enum task_note_kind, or 0 */
	uint16_t thread_fields[THREAD_FIELDS_MAX]; /* the positions of those that hold a tid */
	size_t n_thread_fields;
	Tracedd__EventType *stored; /* owns the texts */
};

static inline const struct catalog_entry *catalog_entry_of(const struct event_type *type)
{
	return container_of(type, const struct catalog_entry, type);
}

/* Finds or adds a type, whatever its `index` says. */
_must_check_ int catalog_add(struct catalog *catalog, const Tracedd__EventType *type,
			     const struct catalog_entry **ret, struct error *err);

/* The encoding of a field in the generic form and in a supplement. */
enum encoding encoding_for_kind(enum value_kind kind);

/* Whether CompactSched can hold the typed form of `type`. */
bool stored_type_is_compact(const Tracedd__EventType *type);
/* Whether CompactSched has a place for this field of a typed switch or waking. */
bool compact_holds(uint32_t event_tag, uint32_t field_tag);

/* The kernel keeps 12 bits of major above 20 of minor; user space interleaves them. */
static inline uint64_t device_to_user(uint32_t device)
{
	return (device & 0xff) | (device >> 20) << 8 | (device & 0xfff00) << 12;
}

static inline uint32_t device_to_kernel(uint64_t device)
{
	return (uint32_t)((device & 0xff) | (device >> 8 & 0xfff) << 20 | (device >> 12 & 0xfff00));
}
