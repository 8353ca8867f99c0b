/*
 * A trace's samples or waits, summed by who and where, with names for their frames. Memory grows
 * with the number of different stacks, not with the number of samples.
 */
#pragma once

#include "client/model/request.h"
#include "client/symbols/symbolizer.h"
#include "protos/stacks.pb-c.h"

/* A thread, a process or a unit. Ids that do not apply are 0. */
struct tally_group {
	uint64_t start_ns; /* tells a reused id apart */
	int32_t pid, tid;
	char name[];
};

struct tally_key {
	uint32_t group, stack;
	uint32_t waker_kind, waker_group, waker_stack;
};

struct tally_row {
	struct tally_key key;
	uint64_t n_samples, weight; /* of waits: the time within the range */
	uint64_t max_weight, max_ts_ns;
};

/* Which frames stand for a recorded one, once inlined functions are added. */
struct expansion {
	uint32_t first, n_frames; /* in `expanded` */
};

struct tally {
	enum chunk_kind kind;
	Tracedd__StackSource *source; /* NULL if no chunk was in range */
	uint64_t n_samples, weight;
	uint64_t n_partial, n_not_unwound; /* samples whose stacks stop short */

	struct stack_set set;
	struct interner groups;
	struct tally_row *rows; /* in no particular order */
	size_t n_rows;

	/* The rest is private. */
	size_t rows_capacity;
	struct interner keys;
	uint64_t source_offset;
	struct expansion *expansions;
	uint32_t *expanded;
	size_t n_expanded, expanded_capacity;
	uint32_t *labels;
	struct symbolizer *symbolizer;
};

#define _cleanup_tally_ _cleanup_(tally_deinit)

/* `tally` starts zeroed. BY_DEFAULT puts everything into one group, which has no name. */
_must_check_ int tally_load(struct tally *tally, const struct report_request *request,
			    enum chunk_kind kind, enum group_by by, struct symbolizer *symbolizer,
			    struct error *err);
void tally_deinit(struct tally *tally);

static inline const struct tally_group *tally_group(const struct tally *tally, uint32_t id)
{
	return (const void *)tally->groups.items[id - 1]->bytes;
}

int tally_compare_groups(const struct tally *tally, uint32_t a, uint32_t b);

/* Heaviest first, and otherwise by content. */
void tally_sort(struct tally *tally);

/* The named frames for one recorded frame of a row's stack, outermost first. */
static inline struct stack tally_expand(const struct tally *tally, uint32_t frame)
{
	const struct expansion *expansion = &tally->expansions[frame];
	return (struct stack){ tally->expanded + expansion->first, expansion->n_frames };
}

/* The same for a whole stack. Returns how many. */
size_t tally_frames(const struct tally *tally, uint32_t stack, uint32_t ret[STACK_DEPTH_MAX]);

/* The text that names such a frame: its function, or a binary and an offset. */
static inline uint32_t tally_label(const struct tally *tally, uint32_t frame)
{
	return tally->labels[frame];
}

static inline const char *tally_name(const struct tally *tally, uint32_t frame)
{
	return stack_set_text(&tally->set, tally->labels[frame]);
}

void tally_put_folded(const struct tally *tally, struct buffer *out);
