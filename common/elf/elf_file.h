/* Opening binaries, and finding one's way in them through libelf. */
#pragma once

#include <gelf.h>
#include <sys/stat.h>

#include "common/base/macros.h"

/*
 * Opens a regular file for reading, or gives a negative errno. The path may come from anybody: a
 * device or a FIFO at it is never opened.
 */
int elf_file_open(const char *path, struct stat *ret_stat);
uint64_t elf_file_mtime_ns(const struct stat *status);

/* Maps a file, which may be closed afterwards. NULL if it is not ELF. Release it with elf_end(). */
Elf *elf_file_map(int fd);

/* A sealed memfd with this process's vDSO, the same as every native process's; or -1. */
int elf_file_open_vdso(void);

/* The link-time address of the code at this offset of the file. */
_must_check_ bool elf_file_address(Elf *elf, uint64_t offset, uint64_t *ret_address);

/* The first section of this name that has content, or NULL. */
Elf_Scn *elf_file_section(Elf *elf, const char *name);
