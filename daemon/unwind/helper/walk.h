/* Unwinds one copied stack: by call frame information, and by frame pointer where there is none. */
#pragma once

#include <signal.h>

#include "common/stacks/stack_set.h"
#include "daemon/unwind/helper/cfi.h"

/* Zero-initialise to start. */
struct walker {
	struct cfi binaries[UNWIND_BINARIES_MAX + 1];
	size_t cached_bytes;
	volatile sig_atomic_t reading; /* the binary to blame for a crash, or 0 */
};

/* A file that makes no sense is taken to have no call frame information. */
void walker_add_binary(struct walker *walker, uint32_t number, int fd);

/* Gives the number of addresses, at least one: the leaf's, then one within each call. */
size_t walker_unwind(struct walker *walker, const struct unwind_job *job,
		     uint64_t ret_addresses[UNWIND_DEPTH_MAX], enum stack_fault *ret_fault);
