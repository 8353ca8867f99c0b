/* Inlined functions and lines from DWARF. A compilation unit is indexed when it is first hit. */
#pragma once

#include <libelf.h>

#include "client/symbols/place.h"

struct debug_info;

/* NULL if the file has none. `elf` must outlive it, and its debug sections are of no other use. */
struct debug_info *debug_info_new(Elf *elf);
void debug_info_free(struct debug_info *info);

/* Gives no items for an address that it knows nothing about. */
void debug_info_find(struct debug_info *info, uint64_t address, struct places *ret);
