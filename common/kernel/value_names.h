/*
 * The symbolic reading of a field, as the recording kernel's `print fmt` defines it. It is stored
 * in the trace as opaque bytes, so any machine can show it.
 */
#pragma once

#include "common/base/reader.h"
#include "common/kernel/kernel_names.h"
#include "common/kernel/syscalls.h"

struct event;
struct value_names;

/* What `print fmt` says of one field. */
struct field_meaning {
	bool is_code; /* an address, or an array of them, shown as a symbol */
	struct value_names *names; /* NULL if none; the caller frees it */
	unsigned n_tables, n_resolved; /* the tables that look this field up; those in `names` */
};

/*
 * Fills `meanings`, which has an element for each of format->fields. A table that does not resolve
 * is left out: only a lack of memory fails. Task states and system call numbers get names too.
 */
_must_check_ int format_find_meanings(const struct format *format, struct kernel_names *kernel,
				      struct field_meaning *meanings, struct error *err);

/* Appends a name program that reads `field` as a system call; nothing if none has a name. */
void syscall_put_names(const char *machine, enum syscall_abi abi, const char *field,
		       struct buffer *code);

/* Copies the `code` of a name program (see name_program.h) for the field of that name. */
struct value_names *value_names_new(const char *field, const void *code, size_t size);
void value_names_free(struct value_names *names);
DEFINE_CLEANUP(struct value_names *, value_names_free);

void value_names_store(const struct value_names *names, struct buffer *out);
_must_check_ int value_names_load(struct reader bytes, struct value_names **ret, struct error *err);

/* Appends the reading of a raw value (sign-extended if signed). False if it has none. */
bool value_names_render(const struct value_names *names, uint64_t value, struct buffer *out);

/*
 * The same for a field of an event. Prefer it: some readings depend on other fields, as that of
 * kvm_exit's reason does on the instruction set.
 */
bool value_names_render_field(const struct event *event, size_t field, struct buffer *out);
