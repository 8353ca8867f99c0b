/* Functions, inlined calls and lines from a Go program's own tables, for Go 1.18 and later. */
#pragma once

#include <libelf.h>

#include "client/symbols/place.h"

struct go_table;

/* NULL if the file has none. `elf` must outlive it. Release it with free(). */
struct go_table *go_table_new(Elf *elf);

/* Gives no items for an address that is not in a Go function. */
void go_table_find(const struct go_table *table, uint64_t address, struct places *ret);
