/*
 * Counts and times pairs by group and item, for the reports on interrupts, I/O, calls and reclaim.
 */
#pragma once

#include "client/model/query.h"
#include "client/reports/layout.h"

/* What a report makes of a pair. */
struct pair_reading {
	uint64_t item;
	uint64_t amount; /* bytes, or pages */
	bool failed;
	uint64_t failure; /* if not 0, also counted as an item of `failures` */
};

struct pair_row {
	struct group_row head;
	struct histogram times;
	uint64_t amount, n_failed, queued_ns;
	char name[PAIR_NAME_BYTES];
};

struct pair_totals {
	struct group_table rows,
		failures; /* of struct pair_row; the most time, or failures, first */
	struct top_n longest; /* of struct pair, longest first */
};

struct pair_stats {
	/* The question; zero-initialise the rest. */
	uint32_t kinds;
	enum group_by by;
	bool with_bystanders;
	struct pair_reading (*read)(const struct pair *pair);

	struct pair_totals total;
	struct group_rule rows_rule;
	struct top_n_rule longest_rule;
};

_must_check_ int pair_stats_measure(struct pair_stats *stats, const struct report_request *request,
				    struct error *err);
void pair_stats_deinit(struct pair_stats *stats);

static inline const struct pair_row *pair_row_at(const struct group_table *table, size_t i)
{
	return (const struct pair_row *)table->rows[i];
}

/* The longest pairs: their thread, then a column that `name` fills, their start and length. */
void pair_stats_put_longest(const struct pair_stats *stats, const struct report_request *request,
			    const char *title, const struct column *what,
			    void (*name)(const struct model *model, const struct pair *pair,
					 struct buffer *out));
