/*
 * Between the daemon and tracedd-unwind. The daemon writes jobs into shared memory, which the
 * helper can only read, and names them in messages on a SOCK_SEQPACKET socket. The helper answers
 * each job, in order. It parses other users' files, so the daemon trusts nothing that it says.
 */
#pragma once

#include "common/perf/registers.h"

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
