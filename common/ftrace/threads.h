/*
 * The threads that a chunk mentions, each with what scheduler events last said of it, so that the
 * next such event needs one comparison instead of a search for its name. Zero-initialise to start.
 */
#pragma once

#include "common/chunk/task_note.h"
#include "common/ftrace/bytes.h"

/* A task as the scheduler's records lay it out, so that it can be compared where it stands. */
struct sched_task {
	uint8_t comm[TASK_COMM_BYTES]; /* with whatever follows the NUL */
	int32_t tid, prio;
} __attribute__((packed, may_alias));

static _hot_inline_ bool sched_task_equal(const struct sched_task *a, const struct sched_task *b)
{
	const uint8_t *x = (const uint8_t *)a, *y = (const uint8_t *)b;
	static_assert(sizeof(*a) == 24, "a task is three words");
	return load_u64(x + 16) == load_u64(y + 16) && load_u64(x) == load_u64(y) &&
	       load_u64(x + 8) == load_u64(y + 8);
}

struct thread {
	struct sched_task task;
	uint64_t tid_snippet; /* 0 in an empty slot */
	uint64_t prio_snippet;
	uint64_t name_snippet; /* the index in the bundle's intern table; 0 until it has one */
	uint64_t correction_snippet; /* its number among the bundle's corrections, or 0 */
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
