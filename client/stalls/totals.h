/* Rows added up by one of their texts: `stalls --by`. */
#pragma once

#include "client/stalls/row.h"
#include "common/base/interner.h"

/* Past either, further groups are added up as one, named "(others)". */
#define TOTALS_GROUPS_MAX 100000
#define TOTALS_TEXT_MAX_BYTES (16 * MIB)

struct stall_totals {
	const struct totals_kind *kind;
	struct interner names; /* ids index `groups`, from 1 */
	struct stall_total *groups;
	size_t capacity;
};

/* `by` is the value of --by. */
_must_check_ int stall_totals_init(struct stall_totals *totals, const char *by, struct error *err);
void stall_totals_deinit(struct stall_totals *totals);

/* The name of the group that a row counts for; or NULL. */
const char *stall_totals_group_of(const struct stall_totals *totals, const struct stall_row *row,
				  char room[static CGROUP_LABEL_BYTES]);

/* A stall_row_visitor. */
_must_check_ int stall_totals_add(const struct stall_row *row, void *totals, struct error *err);

/* Most time first. Either ends the adding. The first writes into an object that is open. */
void stall_totals_put_json(struct stall_totals *totals, size_t max_groups, struct json *json);
_must_check_ int stall_totals_print(struct stall_totals *totals, bool json, struct error *err);
