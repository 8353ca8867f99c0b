/* Tells a history of system call ABIs what the kernel sees, through abi_witness.bpf.c. */
#pragma once

#include "common/base/error.h"
#include "common/ftrace/abi_history.h"

/* What it takes in the kernel. */
#define ABI_WITNESS_BYTES MIB

struct abi_witness;

/*
 * `members_fd` is a narrowed bpf_task_set's, or -1 for all threads. The history must outlive it.
 * Where it attaches before a tracepoint's event is enabled, it runs before that is written.
 */
_must_check_ int abi_witness_new(struct abi_history *history, int members_fd,
				 struct abi_witness **ret, struct error *err);
void abi_witness_free(struct abi_witness *witness);
DEFINE_CLEANUP(struct abi_witness *, abi_witness_free);

/* Passes on all that has happened so far. Any thread may call. */
void abi_witness_catch_up(struct abi_witness *witness);

/* For `doctor`: has the kernel verify the programs, without attaching them. */
_must_check_ int abi_witness_check(struct error *err);
