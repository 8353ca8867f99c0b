/*
 * The vDSO is part of the running kernel and is in no file, so its frames are named while
 * recording, like the kernel's. Every native process has the same one as the daemon.
 */
#pragma once

#include "common/elf/build_id.h"
#include "common/elf/symbol_table.h"

struct vdso {
	int fd; /* -1 if there is none */
	Elf *elf;
	struct build_id id;
	struct symbol_table symbols;
};

/* Whatever fails merely leaves its frames without names. */
void vdso_init(struct vdso *vdso);
void vdso_deinit(struct vdso *vdso);

/* Whether the one mapped at this address is ours. A 32-bit process has another. */
bool vdso_is_native(const struct vdso *vdso, uint64_t start);

const char *vdso_find(const struct vdso *vdso, uint64_t offset);
