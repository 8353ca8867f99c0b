/* A decoded kernel event: its type, and a value for each field. */
#pragma once

#include "common/kernel/syscalls.h"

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
	enum syscall_abi syscall_abi; /* each event of raw_syscalls has a type for each */
};

/* Bits of common_flags. */
#define EVENT_IN_HARDIRQ 0x08
#define EVENT_IN_SOFTIRQ 0x10

/* Only on the way through an import: the input does not say whose the event is. */
#define EVENT_TID_UNKNOWN (-1)

struct value {
	enum value_kind kind;
	union {
		int64_t i;
		uint64_t u;
		size_t n;
	};
	const void *data;
};

struct event {
	uint64_t ts_ns;
	uint32_t cpu;
	int32_t tid; /* common_pid */
	uint8_t flags, preempt_count;
	const struct event_type *type;
	const struct value *values; /* one for each of type->fields */
};
