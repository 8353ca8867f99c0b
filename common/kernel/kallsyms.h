/*
 * A kernel's symbols by address. The list gives no sizes, so a symbol ends where the next one of
 * the same module and kind begins. Where there is no such one it ends with its page, because what
 * lies beyond may belong to code that was loaded later.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#define KALLSYMS_MAX 4000000

struct kallsyms;

/* Each skips broken lines, and fails with -ENODATA if no line has an address. */
_must_check_ int kallsyms_parse(const char *text, size_t size, struct kallsyms **ret,
				struct error *err);
_must_check_ int kallsyms_load(const char *path, struct kallsyms **ret, struct error *err);

void kallsyms_free(struct kallsyms *symbols);
DEFINE_CLEANUP(struct kallsyms *, kallsyms_free);

/* These accept a NULL table. */
size_t kallsyms_size_bytes(const struct kallsyms *symbols);
/* The symbol that holds `address`, or NULL. `ret_offset` may be NULL. */
const char *kallsyms_find(const struct kallsyms *symbols, uint64_t address, uint64_t *ret_offset);
