/*
 * The names that a JIT compiler lists in perf-PID.map, a line for each piece of code:
 * "START SIZE name", in hexadecimal. The file has no times, so an address that it gives to two
 * different functions gets neither name. Zero-initialise to start.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/elf/symbol_table.h"

#define JIT_MAP_MAX_BYTES (512 * MIB)

struct jit_map {
	struct buffer text;
	struct symbol_table symbols;
};

void jit_map_deinit(struct jit_map *map);

/* Indexes `text`, skipping lines that make no sense. False when memory is out. */
_must_check_ bool jit_map_parse(struct jit_map *map);

const char *jit_map_find(const struct jit_map *map, uint64_t address);
