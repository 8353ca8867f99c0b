/*
 * Which numbering of system calls each thread used, and when. The events of raw_syscalls do not
 * say, so the history is either told by a witness in the kernel, or inferred from the calls:
 * only a 64-bit program passes an argument of more than 32 bits, and it stays one until it execs.
 * Any thread may call.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/kernel/syscalls.h"

struct syscall_record {
	uint64_t ts_ns;
	int32_t tid;
	int64_t number;
	bool is_entry;
	bool has_wide_argument;
};

struct abi_history;

/* Whether kernels of that `uname -m` have a second numbering that the history knows of. */
bool abi_history_is_needed(const char *machine);

/* It infers, until it gets a witness. Past `max_changes`, what it cannot hold is unknown. */
struct abi_history *abi_history_new(const char *machine, size_t max_changes);
void abi_history_free(struct abi_history *history);
DEFINE_CLEANUP(struct abi_history *, abi_history_free);

/* Calls may come in any order. The more have been seen, the fewer are unknown. */
enum syscall_abi abi_history_classify(struct abi_history *history,
				      const struct syscall_record *call);

/* From when every call that has been made so far is native, or UINT64_MAX. It spares asking. */
uint64_t abi_history_all_native_since(const struct abi_history *history);

/*
 * From that time on, every thread is native until abi_history_tell() says otherwise. `is_late` says
 * that the witness runs after the tracepoint has written its event, not before. Call this before
 * any call is classified.
 */
void abi_history_set_witness(struct abi_history *history, uint64_t since_ns, bool is_late);
/* The thread's numbering changed, with the call of that number. */
void abi_history_tell(struct abi_history *history, int32_t tid, uint64_t ts_ns, int64_t number,
		      enum syscall_abi abi);
/* The witness missed changes between these times. */
void abi_history_tell_loss(struct abi_history *history, uint64_t from_ns, uint64_t to_ns);

/* No call before that time will be asked about any more. */
void abi_history_forget(struct abi_history *history, uint64_t before_ns);
