/*
 * The rows of a report: one for each group (a thread, a process, a unit, or everything) and each
 * item within it (a device, a system call). It applies SCOPE's flags about tasks. A thread that
 * changes its name or unit counts for the one that it has at the time. Each worker has a tally of
 * its own, zero-initialised, and they are merged at the end.
 */
#pragma once

#include "client/model/model.h"
#include "client/model/request.h"
#include "common/base/interner.h"

/* A report's row begins with this. */
struct tally_row {
	const struct thread *thread; /* by thread, itself; by process, the main one; else NULL */
	const char *unit; /* by unit; NULL for the threads that have none */
	uint64_t item;
	uint32_t group;
};

struct tally_rule {
	struct model *model;
	const struct scope *scope;
	enum group_by by; /* BY_DEFAULT makes one group of all */
	bool with_bystanders; /* also count the idle task, and threads that were not traced */
	size_t row_bytes;
	bool (*merge)(void *into, const void *from); /* false when memory is out */
	void (*deinit)(void *row); /* optional */
};

/* What is known of a thread between two changes of its name or cgroup. */
struct tally_memo {
	uint64_t from_ns, until_ns;
	uint32_t group; /* 0 if out of scope */
	struct tally_row *last_row;
};

struct tally {
	const struct tally_rule *rule;
	bool failed; /* memory ran out */
	struct interner groups;
	struct interner keys; /* a group and an item; ids index `rows` */
	struct tally_row **rows;
	size_t n_rows, rows_capacity;
	struct tally_memo *memos; /* by the thread's index */
	size_t n_memos;
};

void tally_deinit(struct tally *tally);

void *tally_find_slowly(struct tally *tally, const struct tally_rule *rule,
			const struct thread *thread, uint64_t ts_ns, uint64_t item);

/* The row, zeroed at first. NULL if the thread is out of scope, or with `failed` set. */
static inline void *tally_find(struct tally *tally, const struct tally_rule *rule,
			       const struct thread *thread, uint64_t ts_ns, uint64_t item)
{
	if (likely(thread->index < tally->n_memos)) {
		const struct tally_memo *memo = &tally->memos[thread->index];
		if (likely(ts_ns >= memo->from_ns && ts_ns < memo->until_ns) &&
		    (!memo->last_row || memo->last_row->item == item))
			return memo->last_row;
	}
	return tally_find_slowly(tally, rule, thread, ts_ns, item);
}

_must_check_ bool tally_merge(struct tally *into, const struct tally *from);

/* Orders `rows` by `compare`, which is given two rows; ties go by group and item. Ends the adding.
 */
void tally_sort(struct tally *tally, int (*compare)(const void *a, const void *b));

/* Whether SCOPE's flags about tasks let this thread in at that time. */
bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns);
