/* What the kernel stacks of a sleep say, by the names of their functions. */
#pragma once

#include "common/kernel/kallsyms.h"
#include "common/perf/perf_record.h"
#include "common/stacks/stack_set.h"

/* The sleeper's, without the frames of the tracing itself. It may lie in `room`. */
struct addresses sleeper_kernel_stack(const struct kallsyms *symbols,
				      const struct perf_record *record,
				      uint64_t room[SLEEP_KERNEL_DEPTH + 1]);

/* Whether a stack is that of a page fault, and not of one for a private copy that is in swap. */
bool stack_is_in_file_fault(const struct kallsyms *symbols, struct addresses kernel);

/* Sets the sample's `waker` and `waker_context`. Of an interrupt, gives only its own frames. */
struct addresses waker_kernel_stack(const struct kallsyms *symbols,
				    const struct perf_record *record, struct stack_sample *sample);
