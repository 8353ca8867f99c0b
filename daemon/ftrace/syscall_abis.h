/*
 * Tells a session's 32-bit system calls from its 64-bit ones: by a witness in the kernel, or where
 * BPF is refused, from their arguments.
 */
#pragma once

#include "common/ftrace/abi_history.h"
#include "daemon/source/context.h"

struct syscall_abis;

/*
 * Call this before the events are enabled. It gives NULL, which the rest accept, if the session
 * does not record raw_syscalls or the machine has only one numbering.
 */
_must_check_ int syscall_abis_new(const struct source_context *context, struct syscall_abis **ret,
				  struct error *err);
void syscall_abis_free(struct syscall_abis *abis);
DEFINE_CLEANUP(struct syscall_abis *, syscall_abis_free);

struct abi_history *syscall_abis_history(const struct syscall_abis *abis);

/* For a drain thread, between reading pages and transcoding them. */
void syscall_abis_catch_up(struct syscall_abis *abis);

/* All events before that time have been transcoded. */
void syscall_abis_forget(struct syscall_abis *abis, uint64_t before_ns);
