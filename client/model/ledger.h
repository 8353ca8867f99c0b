/*
 * The rows of a report: one for each group (a thread, a process, a unit, or everything) and each
 * item within it (a device, a system call). It applies SCOPE's flags about tasks. A thread that
 * changes its name or unit counts for the one that it has at the time. Each worker has a ledger of
 * its own, zero-initialised, and they are merged at the end.
 */
#pragma once

#include "client/model/model.h"
#include "client/model/request.h"
#include "common/base/interner.h"

/* A report's row begins with this. */
struct ledger_row {
	const struct thread *thread; /* by thread, itself; by process, the main one; else NULL */
	const char *unit; /* by unit; NULL for the threads that have none */
	uint64_t item;
	uint32_t group;
};

struct ledger_rule {
	struct model *model;
	const struct scope *scope;
	enum group_by by; /* BY_DEFAULT makes one group of all */
	bool with_bystanders; /* also count the idle task, and threads that were not traced */
	size_t row_bytes;
	bool (*merge)(void *into, const void *from); /* false when memory is out */
	void (*deinit)(void *row); /* optional */
};

/* What is known of a thread between two changes of its name or cgroup. */
struct ledger_memo {
	uint64_t from_ns, until_ns;
	uint32_t group; /* 0 if out of scope */
	struct ledger_row *last_row;
};

struct ledger {
	const struct ledger_rule *rule;
	bool failed; /* memory ran out */
	struct interner groups;
	struct interner keys; /* a group and an item; ids index `rows` */
	struct ledger_row **rows;
	size_t n_rows, rows_capacity;
	struct ledger_memo *memos; /* by the thread's index */
	size_t n_memos;
};

void ledger_deinit(struct ledger *ledger);

void *ledger_find_slowly(struct ledger *ledger, const struct ledger_rule *rule,
			 const struct thread *thread, uint64_t ts_ns, uint64_t item);

/* The row, zeroed at first. NULL if the thread is out of scope, or with `failed` set. */
static inline void *ledger_find(struct ledger *ledger, const struct ledger_rule *rule,
				const struct thread *thread, uint64_t ts_ns, uint64_t item)
{
	if (likely(thread->index < ledger->n_memos)) {
		const struct ledger_memo *memo = &ledger->memos[thread->index];
		if (likely(ts_ns >= memo->from_ns && ts_ns < memo->until_ns) &&
		    (!memo->last_row || memo->last_row->item == item))
			return memo->last_row;
	}
	return ledger_find_slowly(ledger, rule, thread, ts_ns, item);
}

_must_check_ bool ledger_merge(struct ledger *into, const struct ledger *from);

/*
 * Orders `rows` by `compare`, which is given two rows; ties go by group and item. Ends the adding.
 */
void ledger_sort(struct ledger *ledger, int (*compare)(const void *a, const void *b));

/* Whether SCOPE's flags about tasks let this thread in at that time. */
bool scope_has_thread(const struct scope *scope, const struct thread *thread, uint64_t ts_ns);
