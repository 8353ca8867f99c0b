#include "client/reports/pair_stats.h"

#include <string.h>

static bool merge_row(void *into_row, const void *from_row)
{
	struct pair_row *into = into_row;
	const struct pair_row *from = from_row;
	into->amount += from->amount;
	into->n_failed += from->n_failed;
	into->queued_ns += from->queued_ns;
	memcpy(into->name, from->name, sizeof(into->name));
	return histogram_merge(&into->times, &from->times);
}

static void deinit_row(void *row)
{
	histogram_deinit(&((struct pair_row *)row)->times);
}

static int compare_rows(const void *left, const void *right)
{
	const struct pair_row *a = left, *b = right;
	return COMPARE(b->times.sum, a->times.sum) ?: COMPARE(b->n_failed, a->n_failed);
}

static bool see(void *userdata, void *worker, const struct pair *pair)
{
	const struct pair_stats *stats = userdata;
	const struct group_rule *rule = &stats->rows_rule;
	struct pair_totals *totals = worker;
	if (!cpu_set_has(&rule->scope->cpus, pair->begin.cpu))
		return true;

	struct pair_reading reading = stats->read(pair);
	uint64_t ts_ns = pair->begin.ts_ns;
	struct pair_row *row =
		group_table_find(&totals->rows, rule, pair->thread, ts_ns, reading.item);
	if (!row)
		return true;
	if (row->times.count == 0)
		memcpy(row->name, pair->name, sizeof(row->name));
	row->amount += reading.amount;
	row->n_failed += reading.failed;
	row->queued_ns += pair->queued_ns ? ts_ns - pair->queued_ns : 0;
	if (!histogram_add(&row->times, pair_ns(pair)))
		return false;

	if (reading.failure &&
	    (row = group_table_find(&totals->failures, rule, pair->thread, ts_ns, reading.failure)))
		row->n_failed++;
	return top_n_offer(&totals->longest, &stats->longest_rule, pair);
}

static bool finish(void *userdata, void *worker)
{
	struct pair_stats *stats = userdata;
	const struct pair_totals *totals = worker;
	return group_table_merge(&stats->total.rows, &totals->rows) &&
	       group_table_merge(&stats->total.failures, &totals->failures) &&
	       top_n_merge(&stats->total.longest, &stats->longest_rule, &totals->longest);
}

static void totals_deinit(void *worker)
{
	struct pair_totals *totals = worker;
	group_table_deinit(&totals->rows);
	group_table_deinit(&totals->failures);
	top_n_deinit(&totals->longest);
}

void pair_stats_deinit(struct pair_stats *stats)
{
	totals_deinit(&stats->total);
}

int pair_stats_measure(struct pair_stats *stats, const struct report_request *request,
		       struct error *err)
{
	stats->rows_rule = (struct group_rule){
		.model = request->model,
		.scope = &request->scope,
		.by = stats->by,
		.with_bystanders = stats->with_bystanders,
		.row_bytes = sizeof(struct pair_row),
		.merge = merge_row,
		.deinit = deinit_row,
	};
	stats->longest_rule =
		(struct top_n_rule){ sizeof(struct pair), request_longest_rows(request),
				     pair_compare_length };
	struct pair_observer observer = { stats, sizeof(struct pair_totals), see, finish,
					  totals_deinit };
	int r = pairs_scan(request->model, request->scope.range, stats->kinds, &observer, err);
	if (r < 0)
		return r;

	group_table_sort(&stats->total.rows, compare_rows);
	group_table_sort(&stats->total.failures, compare_rows);
	top_n_sort(&stats->total.longest, &stats->longest_rule);
	return 0;
}

void pair_stats_put_longest(const struct pair_stats *stats, const struct report_request *request,
			    const char *title, const struct column *what,
			    void (*name)(const struct model *model, const struct pair *pair,
					 struct buffer *out))
{
	const struct column columns[] = {
		*what, { "FROM", "ts_ns" }, { "FOR", "duration_ns" }, { "CPU", "cpu" }, { 0 },
	};
	const struct top_n *longest = &stats->total.longest;
	struct section section;
	size_t n_shown = section_begin(&section, request,
				       &(struct section_layout){ title, "longest", columns },
				       BY_THREAD, longest->n_items);
	for (size_t i = 0; i < n_shown; i++) {
		const struct pair *pair = (const struct pair *)longest->items + i;
		_cleanup_buffer_ struct buffer text = { 0 };
		name(request->model, pair, &text);
		section_thread(&section, pair->thread, pair->begin.ts_ns);
		table_text(&section.table, buffer_text(&text));
		section_moment(&section, pair->begin.ts_ns);
		table_time(&section.table, pair_ns(pair));
		table_id(&section.table, pair->begin.cpu);
	}
	section_end(&section);
}
