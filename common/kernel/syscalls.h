/*
 * The names of system calls, from the UAPI headers of the build. A 64-bit kernel has a second
 * numbering for 32-bit calls, and one number means different calls in the two.
 */
#pragma once

#include "common/base/macros.h"

/* The numbers are part of the file format. */
enum syscall_abi {
	SYSCALL_ABI_NATIVE = 0, /* and x32, whose numbers have bit 30 set */
	SYSCALL_ABI_COMPAT = 1, /* i386 on x86-64, also by int 0x80; AArch32 on arm64 */
	SYSCALL_ABI_UNKNOWN = 2,
	N_SYSCALL_ABIS,
};

struct syscall_name {
	uint32_t number;
	const char *name;
};

/*
 * The calls of that numbering, in no order, on a kernel whose `uname -m` is `machine`. There are
 * none unless the headers of this build have them.
 */
size_t syscall_table(const char *machine, enum syscall_abi abi, const struct syscall_name **ret);

/* NULL if the call has no name here; show its number then. */
const char *syscall_name(const char *machine, enum syscall_abi abi, int64_t number);
