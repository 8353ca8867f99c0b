/*
 * The rows of a report: one for each group (a thread, a process, a unit, or everything) and each
 * item within it (a device, a system call). It applies SCOPE's flags about tasks. A thread that
 * changes its name or unit counts for the one that it has at the time. Each worker has a group
 * table of its own, zero-initialised, and they are merged at the end.
 */
#pragma once

#include "client/model/model.h"
#include "client/model/request.h"
#include "common/base/interner.h"

/* A report's row begins with this. */
struct group_row {
	const struct thread *thread; /* by thread, itself; by process, the main one; else NULL */
	const char *unit; /* by unit; NULL for the threads that have none */
	uint64_t item;
	uint32_t group;
};

struct group_rule {
	struct model *model;
	const struct scope *scope;
	enum group_by by; /* BY_DEFAULT makes one group of all */
	bool with_bystanders; /* also count the idle task, and threads that were not traced */
	size_t row_bytes;
	bool (*merge)(void *into, const void *from); /* false when memory is out */
	void (*deinit)(void *row); /* optional */
};

/* What is known of a thread between two changes of its name or cgroup. */
struct group_cache {
	uint64_t from_ns, until_ns;
	uint32_t group; /* 0 if out of scope */
	struct group_row *last_row;
};

struct group_table {
	const struct group_rule *rule;
	bool failed; /* memory ran out */
	struct interner groups;
	struct interner keys; /* a group and an item; ids index `rows` */
	struct group_row **rows;
	size_t n_rows, rows_capacity;
	struct group_cache *caches; /* by the thread's index */
	size_t n_caches;
};

void group_table_deinit(struct group_table *table);

void *group_table_find_slowly(struct group_table *table, const struct group_rule *rule,
			      const struct thread *thread, uint64_t ts_ns, uint64_t item);

/* The row, zeroed at first. NULL if the thread is out of scope, or with `failed` set. */
static inline void *group_table_find(struct group_table *table, const struct group_rule *rule,
				     const struct thread *thread, uint64_t ts_ns, uint64_t item)
{
	if (likely(thread->index < table->n_caches)) {
		const struct group_cache *cache = &table->caches[thread->index];
		if (likely(ts_ns >= cache->from_ns && ts_ns < cache->until_ns) &&
		    (!cache->last_row || cache->last_row->item == item))
			return cache->last_row;
	}
	return group_table_find_slowly(table, rule, thread, ts_ns, item);
}

_must_check_ bool group_table_merge(struct group_table *into, const struct group_table *from);

/*
 * Orders `rows` by `compare`, which is given two rows; ties go by group and item. Ends the adding.
 */
void group_table_sort(struct group_table *table, int (*compare)(const void *a, const void *b));

/* Whether SCOPE's flags about tasks let this thread in at that time. */
bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns);
