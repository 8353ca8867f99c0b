/*
 * What a kernel's numbers mean: code addresses, constant strings and enum constants.
 * Each table is loaded when it is first asked for, by one thread; a loaded table is immutable, and
 * any thread may look things up in it.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/kernel/bprint.h"
#include "common/kernel/format.h"
#include "common/kernel/kallsyms.h"
#include "common/kernel/printk_formats.h"

struct kernel_names;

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

/* The size of the kernel's `long`. A recorded kernel's is guessed from its machine until set. */
unsigned kernel_names_long_bytes(const struct kernel_names *names);
void kernel_names_set_long_bytes(struct kernel_names *names, unsigned long_bytes);

/* An enum constant that an event of `group` mentions. Only the running kernel's can be found. */
bool kernel_names_constant(struct kernel_names *names, const char *group, const char *name,
			   int64_t *ret);

/* What `uname -m` says on that kernel; empty if unknown. */
const char *kernel_names_machine(const struct kernel_names *names);
