/*
 * MiniDebugInfo: the section .gnu_debugdata, in which Fedora and RHEL ship a small ELF file,
 * compressed with xz, that has the functions which .dynsym lacks.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/elf/elf_file.h"

#define MINI_DEBUG_INFO_MAX_BYTES (256 * MIB)

struct mini_debug_info {
	Elf *elf; /* NULL if there is none, or it is damaged or too large */
	struct buffer bytes;
};

void mini_debug_info_init(struct mini_debug_info *info, Elf *binary);
void mini_debug_info_deinit(struct mini_debug_info *info);
