/*
 * Between the daemon and tracedd-unwind. The daemon writes jobs into shared memory, which the
 * helper can only read, and names them in messages on a SOCK_SEQPACKET socket. The helper answers
 * each job, in order. It parses other users' files, so the daemon trusts nothing that it says.
 */
#pragma once

#include "common/base/macros.h"

/* The helper's first argument; it refuses another. Its user and group ids follow. */
#define UNWIND_PROTOCOL "1"
#define UNWIND_SOCKET_FD 3
#define UNWIND_QUEUE_FD 4

#define UNWIND_QUEUE_BYTES (16 * MIB)
#define UNWIND_STACK_BYTES (16 * KIB)
#define UNWIND_BINARIES_MAX 4096
#define UNWIND_BATCH_MAX 64
#define UNWIND_DEPTH_MAX 384
#define UNWIND_REPLY_MAX_BYTES (32 * KIB)

/* Registers go by their DWARF numbers. UNWIND_PERF_ORDER has those in the order of a sample. */
#if defined(__x86_64__)
#define UNWIND_SUPPORTED true
#define UNWIND_REGISTERS 17
#define UNWIND_FP 6
#define UNWIND_SP 7
#define UNWIND_PC 16
#define UNWIND_PERF_MASK UINT64_C(0xff01ff)
#define UNWIND_PERF_ORDER(i) ((i) < 9 ? (unsigned)"\0\3\2\1\4\5\6\7\20"[i] : (i)-1)
#define UNWIND_ADDRESS_MASK UINT64_MAX
#else
#if defined(__aarch64__)
#define UNWIND_SUPPORTED true
#else
#define UNWIND_SUPPORTED false
#endif
#define UNWIND_REGISTERS 33
#define UNWIND_FP 29
#define UNWIND_SP 31
#define UNWIND_PC 32
#define UNWIND_PERF_MASK UINT64_C(0x1ffffffff)
#define UNWIND_PERF_ORDER(i) (i)
#define UNWIND_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* without a pointer's signature */
#endif

struct unwind_region {
	uint64_t start, end, offset;
	uint64_t binary; /* 0 for code that has no file */
};

struct unwind_job {
	uint64_t registers[UNWIND_REGISTERS];
	uint32_t n_regions, stack_bytes;
	struct unwind_region regions[]; /* by address; then the stack, from the stack pointer up */
};

static inline uint8_t *unwind_job_stack(const struct unwind_job *job)
{
	return (uint8_t *)(job->regions + job->n_regions);
}

struct unwind_request {
	uint32_t binary; /* the number of the descriptor that comes with it, or 0 */
	uint32_t n_jobs;
	uint32_t job_offsets[UNWIND_BATCH_MAX];
};

/* A reply is a run of these, each followed by its addresses: leaf first, callers' in the call. */
struct unwind_answer {
	uint16_t n_addresses;
	uint16_t fault; /* enum stack_fault */
	uint32_t fatal_binary; /* if not 0, no answer: the helper is dying of this binary */
};
