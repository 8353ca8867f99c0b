/*
 * Finds the tables with which a Go program prints its own stacks, and which stripping therefore
 * leaves. An external linker may fold their section into another, and a program may embed other
 * Go programs, so they are found as the runtime finds them: through its `moduledata`.
 */
#pragma once

#include "common/base/reader.h"
#include "common/elf/elf_file.h"

#define GO_FUNC_DATA_GUESSES 12

/* The readers are over the file's own bytes. */
struct go_module {
	bool is_since_1_20; /* the format of Go 1.20 and later, rather than that of 1.18 and 1.19 */
	unsigned pc_unit_bytes;
	uint64_t text_address;
	uint32_t n_functions;
	struct reader names, unit_files, files, pc_tables;
	/* Begins with n_functions + 1 pairs: an offset in the text, and one in this table. */
	struct reader functions;
	/* Releases have moved the field that points to the functions' data. It is one of these. */
	struct reader func_data_guesses[GO_FUNC_DATA_GUESSES];
};

/* False if it is no Go program, or its tables are of another format or contradict themselves. */
bool go_module_find(Elf *elf, struct go_module *ret);
