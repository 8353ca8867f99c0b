/*
 * A binary's call frame information, read with libdw and cached by file offset, so that all the
 * processes that run a binary share the work.
 */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/id_map.h"
#include "daemon/unwind/protocol.h"

struct cfi_operation {
	uint8_t atom; /* DW_OP_* */
	uint64_t first, second;
};

/* A DWARF expression for where the caller's value of a register is. */
struct cfi_rule {
	uint8_t target, start, n_operations;
};

/* How to get from one place in a function to its caller. Registers with no rule are unchanged. */
struct cfi_step {
	bool is_outermost, is_signal_frame;
	uint8_t return_register, n_rules;
	struct cfi_rule cfa, rules[UNWIND_REGISTERS];
	struct cfi_operation operations[];
};

/* Set `elf`, which it then owns, and zero the rest. */
struct cfi {
	Elf *elf;
	Dwarf_CFI *eh_frame;
	Dwarf *dwarf; /* for .debug_frame */
	bool tried_eh_frame, tried_debug_frame;
	struct id_map steps;
	size_t cached_bytes;
};

void cfi_deinit(struct cfi *cfi);
void cfi_drop_cache(struct cfi *cfi);

/* NULL where the binary says nothing. Valid until the cache is dropped. */
const struct cfi_step *cfi_find(struct cfi *cfi, uint64_t offset);
