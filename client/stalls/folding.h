/*
 * Makes few rows of many like stalls. A folded row is the worst of them, with their count. Stalls
 * are alike if they have one cause and either happened at once, or kept happening to one unit.
 */
#pragma once

#include "client/stalls/row.h"
#include "common/base/interner.h"
#include "common/trace/time_range.h"

/* With fewer stalls than this in a storm, or fewer units in an incident, each keeps its row. */
#define FOLD_MIN 4
#define STORM_NS (300 * NS_PER_S)

/* Where in its trace a stall was. */
struct stall_place {
	int32_t tid;
	struct time_range range;
};

/* Zero-initialise to start. */
struct folding {
	struct fold_item *items;
	size_t n_items, capacity;
	struct fold_member *members; /* in the order of adding */
	size_t members_capacity;
	struct interner texts;
	bool failed;
};

void folding_deinit(struct folding *folding);

/*
 * Copies the row. Add the worst first. `cause` tells it from others of its mechanism, and is NULL
 * if nothing is known that other units could share.
 */
void folding_add(struct folding *folding, const struct stall_row *row, const char *cause,
		 struct stall_place place);

/* There are `row->count` places, and the first is the row's own. */
typedef int folded_visitor(const struct stall_row *row, const struct stall_place *places,
			   void *userdata, struct error *err);

/* The worst first. */
_must_check_ int folding_visit(struct folding *folding, folded_visitor *visit, void *userdata,
			       struct error *err);
