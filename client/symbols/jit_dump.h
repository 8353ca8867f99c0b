/*
 * The names in a jitdump file, jit-PID.dump, whose format is that of Linux's
 * tools/perf/Documentation/jitdump-specification.txt. Each record has a time, so an address is
 * named by what was there at the moment of a sample. Zero-initialise to start.
 */
#pragma once

#include "client/symbols/place.h"
#include "common/base/interner.h"
#include "common/stacks/jit_files.h"

/* The file holds the code too, which is skipped. */
#define JIT_DUMP_MAX_BYTES (4 * GIB)
#define JIT_DUMP_RECORDS_MAX ((size_t)4 * 1024 * 1024)
#define JIT_DUMP_NAMES_MAX_BYTES (128 * MIB)

struct jit_dump {
	struct jit_code *codes; /* by address */
	size_t n_codes, capacity;
	struct interner names;
	bool is_timeless; /* its clock is not ours, so an address that was reused has no name */
};

void jit_dump_deinit(struct jit_dump *dump);

/* NULL, or why the file cannot be used, to follow its name in a sentence. */
const char *jit_dump_read(struct jit_dump *dump, int fd, const struct jit_process *process);

/* False if the file never mentions that address. */
bool jit_dump_find(const struct jit_dump *dump, uint64_t address, uint64_t ts_ns,
		   struct timed_name *ret);
