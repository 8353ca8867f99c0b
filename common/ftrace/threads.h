/*
 * The threads that a chunk mentions, each with what scheduler events last said of it, so that the
 * next such event needs one comparison instead of a search for its name. Zero-initialise to start.
 */
#pragma once

#include "common/ftrace/bytes.h"
#include "common/trace/task_note.h"

struct thread {
	int32_t tid, prio;
	uint8_t comm[TASK_COMM_BYTES]; /* as in the record, with whatever follows the NUL */
	uint64_t tid_snippet; /* 0 in an empty slot */
	uint64_t prio_snippet;
	uint64_t name_snippet; /* the index in the bundle's intern table; 0 until it has one */
	uint32_t name_index;
	uint32_t correction; /* its number among the bundle's corrections plus 1, or 0 */
};

struct thread_table {
	struct thread *slots;
	uint32_t mask, n_used;
};

void thread_table_deinit(struct thread_table *table);

/* Finds or adds a thread. It stays where it is until the next call. NULL when memory is out. */
struct thread *thread_table_add(struct thread_table *table, int32_t tid);

/* The slot where a thread most likely is. The table is not empty. */
static _hot_inline_ struct thread *thread_table_home(const struct thread_table *table, int32_t tid)
{
	return &table->slots[((uint32_t)tid * UINT32_C(0x9e3779b1) >> 12) & table->mask];
}

/* A heap array of the tids, without the idle task's. NULL when memory is out. */
int32_t *thread_table_list(const struct thread_table *table, size_t *ret_count);
