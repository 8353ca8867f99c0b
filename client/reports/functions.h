/* Stack totals summed by function: what each took itself, and together with all that it called. */
#pragma once

#include "client/model/query.h"

struct share {
	uint64_t n_samples, weight;
};

struct function_row {
	const struct group *group;
	const char *name, *module;
	const struct frame *hottest; /* at the line that took most, itself or through its calls */
	struct share self, children; /* `children` includes `self`, and counts a recursion once */
};

struct group_share {
	const struct group *group;
	struct share total;
};

struct function_table {
	struct function_row *rows;
	size_t n_rows, capacity;
	struct group_share *groups; /* heaviest first */
	size_t n_groups;
};

/* `table` starts zeroed, and points into the totals, whose rows this reorders. */
_must_check_ int function_table_init(struct function_table *table, struct stack_totals *totals,
				     struct error *err);
void function_table_deinit(struct function_table *table);

/* Heaviest first, and otherwise by content. */
void function_table_sort(struct function_table *table, bool by_children);
