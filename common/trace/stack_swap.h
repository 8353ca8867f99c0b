/*
 * Copies a whole trace, with other chunks in the places of its chunks of stacks. Everything else
 * stays byte for byte, and a new chunk must cover what the old one did. Zero-initialise to start.
 */
#pragma once

#include "common/trace/trace_file.h"

struct stack_swap {
	const struct trace_file *file;
	struct trace_writer *writer;
	size_t n_copied;
	struct buffer chunk;
};

static inline bool chunk_has_stacks(const struct chunk_info *info)
{
	return (info->kind == CHUNK_SAMPLES || info->kind == CHUNK_OFF_CPU) && info->n_events > 0;
}

/* Refuses a file that is cut short, damaged or merged. The caller keeps `fd`. */
_must_check_ int stack_swap_begin(struct stack_swap *swap, const struct trace_file *file, int fd,
				  struct error *err);
/* A sealed chunk, which need not be trusted, for the next of those that have stacks. */
_must_check_ int stack_swap_put(struct stack_swap *swap, const void *bytes, size_t size,
				struct error *err);
_must_check_ int stack_swap_finish(struct stack_swap *swap, struct error *err);
void stack_swap_deinit(struct stack_swap *swap);
