/*
 * What a kernel's numbers mean: code addresses, constant strings, enum constants and system calls.
 * Each table is loaded when it is first asked for, by one thread; a loaded table is immutable, and
 * any thread may look things up in it.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/ftrace/format.h"

struct kernel_names;
struct kallsyms;
struct printk_formats;

/* The running kernel's, from /proc/kallsyms, BTF and tracefs. `tracefs_fd` is borrowed. */
struct kernel_names *kernel_names_new_live(int tracefs_fd);
/* Another kernel's, from the texts of its files, which are copied and may be NULL. */
struct kernel_names *kernel_names_new_recorded(const char *machine, const char *kallsyms,
					       const char *printk_formats);
void kernel_names_free(struct kernel_names *names);
DEFINE_CLEANUP(struct kernel_names *, kernel_names_free);

/* NULL if the table cannot be had, or if it is not loaded yet and `load` is false. */
const struct kallsyms *kernel_names_symbols(struct kernel_names *names, bool load);
const struct printk_formats *kernel_names_strings(struct kernel_names *names, bool load);

/* Frees what only planning needs, such as BTF. */
void kernel_names_trim(struct kernel_names *names);
/* A sentence on why addresses have no names, or NULL. */
const char *kernel_names_note(const struct kernel_names *names);
size_t kernel_names_size_bytes(const struct kernel_names *names);

/* The symbol that holds `address`, or NULL. These accept a NULL table. */
const char *kallsyms_find(const struct kallsyms *symbols, uint64_t address, uint64_t *ret_offset);
const char *printk_formats_find(const struct printk_formats *strings, uint64_t address);

/* Appends what printk would make of `format` and a bprint record's packed arguments. */
void bprint_render(const char *format, const void *arguments, size_t size, unsigned long_bytes,
		   const struct kallsyms *symbols, struct buffer *out);
