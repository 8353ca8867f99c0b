/*
 * The one group-by. A table has a row for each group (a thread, a process, a label, or everything)
 * and each item within it (a device, a system call), and applies SCOPE's flags about tasks. A
 * thread counts for the name and labels that it has at the time. Each worker has a table of its
 * own, zero-initialised, and they are merged at the end.
 */
#pragma once

#include "client/model/model.h"
#include "client/model/request.h"

/* It belongs to the model, and equal groups are equal pointers. */
struct group {
	const struct thread *thread; /* by thread, itself; by process, the main one; else NULL */
	int32_t pid, tid; /* with `by_name`; 0 where they do not apply */
	char label[]; /* "" for the threads that have none */
};

/* A report's row begins with this. */
struct group_row {
	const struct group *group;
	uint64_t item;
};

struct group_rule {
	struct model *model;
	const struct scope *scope; /* NULL for everyone */
	enum group_by by; /* BY_DEFAULT makes one group of all */
	bool with_bystanders; /* also count the idle task, and threads that were not traced */
	size_t row_bytes;
	bool (*merge)(void *into, const void *from); /* false when memory is out */
	void (*deinit)(void *row); /* optional */
	bool by_name; /* each name of a thread or process is a group, and no label is empty */
};

/* What is known of a thread between two changes of its name or cgroup. */
struct group_cache {
	uint64_t from_ns, until_ns;
	int32_t pid;
	const struct group *group; /* NULL if out of scope */
	struct group_row *last_row;
};

struct group_table {
	const struct group_rule *rule;
	bool failed; /* memory ran out */
	struct interner keys; /* a group and an item; ids index `rows` */
	struct group_row **rows;
	size_t n_rows, rows_capacity;
	struct group_cache *caches; /* by the thread's index */
	size_t n_caches;
	struct group_row *recent[64]; /* a short cut around `keys` */
};

void group_table_deinit(struct group_table *table);

/* The thread's group as a member of process `pid`. NULL when memory is out. */
struct group_cache *group_table_look_up(struct group_table *table, const struct group_rule *rule,
					const struct thread *thread, int32_t pid, uint64_t ts_ns);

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

/* A total order that depends only on the trace. NULL comes first. */
int group_compare(const struct group *a, const struct group *b);

/* Whether SCOPE's flags about tasks let this thread in at that time. */
bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns);
