/*
 * The program headers of an ELF file. The daemon reads them from any user's binaries while it is
 * privileged, so this uses no ELF library: only two bounded reads.
 */
#pragma once

#include <elf.h>

#include "common/base/macros.h"

#define SEGMENTS_MAX 128

struct segments {
	Elf64_Phdr items[SEGMENTS_MAX];
	size_t n_items;
};

/* Gives none for a file that is damaged or is not ELF. */
void segments_read(int fd, struct segments *ret);

static inline bool segment_is_code(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

/* The size of all its code. Stripping a binary, or taking its debug file out, leaves that alone. */
uint64_t segments_code_bytes(const struct segments *segments);
