/*
 * The files that are known to be one build of one binary: the binary itself, its separate debug
 * file, or both. Zero-initialise, add files, then look up.
 */
#pragma once

#include "client/symbols/debug_info.h"
#include "client/symbols/go_table.h"
#include "client/symbols/mini_debug_info.h"
#include "common/elf/symbol_table.h"
#include "common/stacks/stack_set.h"

struct binary {
	Elf *code, *debug; /* may be the same, and either may be NULL */
	struct symbol_table symbols;
	struct debug_info *info;
	struct go_table *go;
	struct mini_debug_info mini;
	bool indexed;
};

void binary_deinit(struct binary *binary);

/* Keeps the file if it has something that the binary lacks so far. False if it is not ELF. */
bool binary_add_file(struct binary *binary, int fd);

static inline bool binary_is_found(const struct binary *binary)
{
	return binary->code || binary->debug;
}

/* Whether no other file could tell more. */
bool binary_is_complete(const struct binary *binary);

/* The name in its .gnu_debuglink, or NULL. */
const char *binary_debug_link(const struct binary *binary);

/* The slow part of the first look-up. Different binaries may be indexed at the same time. */
void binary_index(struct binary *binary);

/* Gives no items where the place has no name. `page_bytes` are the recording machine's. */
void binary_find(struct binary *binary, const struct module *module, uint64_t offset,
		 uint64_t page_bytes, struct places *ret);
