/*
 * Names for ranges of addresses. An address between two symbols has no name: it is never given to
 * the one before. Zero-initialise, add, sort, then look up. Names are borrowed.
 */
#pragma once

#include "common/elf/elf_file.h"

struct symbol {
	uint64_t start, size;
	const char *name;
	unsigned rank; /* of several at one address, the highest is kept */
};

struct symbol_table {
	struct symbol *symbols;
	size_t n_symbols, capacity;
};

void symbol_table_deinit(struct symbol_table *table);

/* These return false when memory is out. */
_must_check_ bool symbol_table_add(struct symbol_table *table, struct symbol symbol);
/* The functions in .symtab and .dynsym, and the PLT. `elf` must outlive the table. */
_must_check_ bool symbol_table_add_elf(struct symbol_table *table, Elf *elf);

void symbol_table_sort(struct symbol_table *table);
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
