/*
 * A trace's samples or waits, summed by who and where, with names for their frames. Memory grows
 * with the number of different stacks, not with the number of samples.
 */
#pragma once

#include "client/model/group_table.h"
#include "client/symbols/symbolizer.h"
#include "protos/stacks.pb-c.h"

struct stack_key {
	const struct group *group, *waker_group;
	uint32_t stack, waker_stack;
	uint32_t syscall, object;
	uint16_t waker_kind, waker_context, state, in_iowait;
};

struct stack_row {
	struct stack_key key;
	uint64_t n_samples, weight; /* of waits: the time within the range */
	uint64_t max_weight, max_ts_ns;
};

/* Which frames stand for a recorded one, once inlined functions are added. */
struct expansion {
	uint32_t first, n_frames; /* in `expanded` */
};

struct stack_totals {
	enum chunk_kind kind;
	Tracedd__StackSource *source; /* NULL if no chunk was in range */
	uint64_t n_samples, weight;
	uint64_t n_partial, n_not_unwound; /* samples whose stacks stop short */

	struct stack_set set;
	struct stack_row *rows; /* in no particular order */
	size_t n_rows;

	/* The rest is private. */
	size_t rows_capacity;
	struct interner keys;
	uint64_t source_offset;
	struct expansion *expansions;
	uint32_t *expanded;
	size_t n_expanded, expanded_capacity;
	uint32_t *labels;
	uint32_t cut_frame;
	struct symbolizer *symbolizer;
};

#define _cleanup_stack_totals_ _cleanup_(stack_totals_deinit)

void stack_totals_deinit(struct stack_totals *totals);

/* Heaviest first, and otherwise by content. */
void stack_totals_sort(struct stack_totals *totals);

/* The named frames for one recorded frame of a row's stack, outermost first. */
static inline struct stack stack_totals_expand(const struct stack_totals *totals, uint32_t frame)
{
	const struct expansion *expansion = &totals->expansions[frame];
	return (struct stack){ totals->expanded + expansion->first, expansion->n_frames };
}

/* The same for a whole stack. Returns how many. */
size_t stack_totals_frames(const struct stack_totals *totals, uint32_t stack,
			   uint32_t ret[STACK_DEPTH_MAX]);

/* The text that names such a frame: its function, or a binary and an offset. */
static inline uint32_t stack_totals_label(const struct stack_totals *totals, uint32_t frame)
{
	return totals->labels[frame];
}

static inline const char *stack_totals_name(const struct stack_totals *totals, uint32_t frame)
{
	return stack_set_text(&totals->set, totals->labels[frame]);
}

void stack_totals_put_folded(const struct stack_totals *totals, struct buffer *out);
