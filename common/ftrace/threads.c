#include "common/ftrace/threads.h"

#include <stdlib.h>

#define FIRST_SLOTS 32

void thread_table_deinit(struct thread_table *table)
{
	free(table->slots);
	*table = (struct thread_table){ 0 };
}

static size_t count_slots(const struct thread_table *table)
{
	return table->slots ? (size_t)table->mask + 1 : 0;
}

/* The slot that holds `tid`, or the empty one where it would go. */
static struct thread *probe(const struct thread_table *table, int32_t tid)
{
	struct thread *slot = thread_table_home(table, tid);
	while (slot->tid_snippet && slot->task.tid != tid)
		slot = slot == &table->slots[table->mask] ? table->slots : slot + 1;
	return slot;
}

static bool grow(struct thread_table *table)
{
	size_t n_slots = MAX(2 * count_slots(table), FIRST_SLOTS);
	struct thread_table larger = {
		.slots = calloc(n_slots, sizeof(struct thread)),
		.mask = (uint32_t)n_slots - 1,
		.n_used = table->n_used,
	};
	if (!larger.slots)
		return false;

	for (size_t i = 0; i < count_slots(table); i++)
		if (table->slots[i].tid_snippet)
			*probe(&larger, table->slots[i].task.tid) = table->slots[i];
	free(table->slots);
	*table = larger;
	return true;
}

struct thread *thread_table_add(struct thread_table *table, int32_t tid)
{
	struct thread *slot = table->slots ? probe(table, tid) : NULL;
	if (slot && slot->tid_snippet)
		return slot;
	if (table->n_used >= count_slots(table) / 2 && !grow(table))
		return NULL;

	slot = probe(table, tid);
	*slot = (struct thread){ .task.tid = tid, .tid_snippet = snippet_of_varint((uint32_t)tid) };
	table->n_used++;
	return slot;
}

int32_t *thread_table_list(const struct thread_table *table, size_t *ret_count)
{
	int32_t *tids = calloc((size_t)table->n_used + 1, sizeof(*tids));
	if (!tids)
		return NULL;

	*ret_count = 0;
	for (size_t i = 0; i < count_slots(table); i++)
		if (table->slots[i].task.tid > 0)
			tids[(*ret_count)++] = table->slots[i].task.tid;
	return tids;
}
