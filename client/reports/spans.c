/* `report spans`: applications' spans by name, and where the slowest ones' time went. */
#include "client/model/query.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* Further names share one row. */
#define SPAN_NAMES_MAX 10000
#define OTHER_NAMES "(other names)"
#define NOTABLE_NS (10 * NS_PER_MS)

/* Its item is a "provider\0name" of `names`. */
struct span_row {
	struct group_row head;
	struct histogram times;
	uint64_t n_unfinished, n_instants;
};

struct slow_span {
	const struct thread *thread;
	bool thread_is_known, unfinished;
	uint64_t start_ns, end_ns;
	uint32_t name_id;
	struct span_label label;
};

struct span_stats {
	const struct report_request *request;
	struct group_rule rows_rule;
	struct top_n_rule slowest_rule;
	struct group_table rows;
	struct top_n slowest;
	struct interner names;
	uint64_t n_dropped;
};

static void stats_deinit(struct span_stats *stats)
{
	group_table_deinit(&stats->rows);
	top_n_deinit(&stats->slowest);
	interner_deinit(&stats->names);
}

static void deinit_row(void *row)
{
	histogram_deinit(&((struct span_row *)row)->times);
}

static int compare_rows(const void *left, const void *right)
{
	const struct span_row *a = left, *b = right;
	return COMPARE(b->times.sum, a->times.sum) ?: COMPARE(b->n_instants, a->n_instants);
}

static int compare_slow(const void *left, const void *right)
{
	const struct slow_span *a = left, *b = right;
	return COMPARE(b->end_ns - b->start_ns, a->end_ns - a->start_ns) ?:
	       COMPARE(a->start_ns, b->start_ns)			 ?:
	       strcmp(a->label.text, b->label.text)			 ?:
									   COMPARE(a->name_id, b->name_id);
}

static const struct interned *intern_name(struct span_stats *stats, const struct span *span)
{
	char key[SPAN_PROVIDER_MAX + SPAN_NAME_MAX + 2];
	int size = snprintf(key, sizeof(key), "%.*s%c%.*s", SPAN_PROVIDER_MAX, span->provider, 0,
			    SPAN_NAME_MAX, span->name);
	const struct interned *known = interner_find(&stats->names, key, (size_t)size);
	if (known)
		return known;
	if (stats->names.n_items >= SPAN_NAMES_MAX)
		return interner_add(&stats->names, "\0" OTHER_NAMES, sizeof(OTHER_NAMES), NULL);
	return interner_add(&stats->names, key, (size_t)size, NULL);
}

static const char *provider_of(const struct span_stats *stats, uint64_t name_id)
{
	return interner_get(&stats->names, name_id)->bytes;
}

static const char *name_of(const struct span_stats *stats, uint64_t name_id)
{
	return strchr(provider_of(stats, name_id), '\0') + 1;
}

static int see_span(const struct span *span, void *userdata)
{
	struct span_stats *stats = userdata;
	const struct report_request *request = stats->request;
	if (span->kind == SPAN_COUNTER || span->end_ns < request->scope.range.from_ns ||
	    span->start_ns >= request->scope.range.to_ns || span->end_ns < span->start_ns)
		return 0;
	if (span->kind == SPAN_DROPPED) {
		stats->n_dropped += (uint64_t)MIN(MAX(span->value, 0), UINT32_MAX);
		return 0;
	}

	const struct thread *thread =
		threads_find(&request->model->threads, span->tid ?: span->pid, span->start_ns);
	const struct interned *name = intern_name(stats, span);
	if (!thread || !name)
		return -ENOMEM;
	struct span_row *row =
		group_table_find(&stats->rows, &stats->rows_rule, thread, span->start_ns, name->id);
	if (!row)
		return stats->rows.failed ? -ENOMEM : 0;
	if (!span_has_duration(span)) {
		row->n_instants++;
		return 0;
	}

	row->n_unfinished += span->unfinished;
	if (!span->unfinished && !histogram_add(&row->times, span->end_ns - span->start_ns))
		return -ENOMEM;
	const struct slow_span *bar = top_n_cutoff(&stats->slowest, &stats->slowest_rule);
	if (bar && span->end_ns - span->start_ns < bar->end_ns - bar->start_ns)
		return 0;
	struct slow_span slow = { thread,	span->tid != 0, span->unfinished, span->start_ns,
				  span->end_ns, name->id,	span_label(span) };
	return top_n_offer(&stats->slowest, &stats->slowest_rule, &slow) ? 0 : -ENOMEM;
}

static int measure(struct span_stats *stats, const struct report_request *request,
		   struct error *err)
{
	stats->request = request;
	stats->rows_rule = (struct group_rule){
		.model = request->model,
		.scope = &request->scope,
		.by = request->by,
		.with_bystanders = true,
		.row_bytes = sizeof(struct span_row),
		.deinit = deinit_row,
	};
	stats->slowest_rule =
		(struct top_n_rule){ sizeof(struct slow_span),
				     MIN(request_longest_rows(request), ACTIVITIES_MAX),
				     compare_slow };
	int r = spans_visit(request->file, see_span, stats, err);
	if (r < 0)
		return r;
	group_table_sort(&stats->rows, compare_rows);
	top_n_sort(&stats->slowest, &stats->slowest_rule);
	return 0;
}

static void put_rows(const struct span_stats *stats)
{
	static const struct column columns[] = {
		{ "NAME", "name", true },
		{ "PROVIDER", "provider", true },
		{ "COUNT", "count" },
		{ "TIME", "total_ns" },
		{ NULL, "p90_ns" },
		SPREAD_COLUMNS,
		{ "UNFINISHED", "unfinished" },
		{ "INSTANTS", "instants" },
		{ 0 },
	};
	struct section section;
	size_t n_shown = section_begin(&section, stats->request,
				       &(struct section_layout){ "Spans", "spans", columns },
				       stats->request->by, stats->rows.n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct span_row *row = (const struct span_row *)stats->rows.rows[i];
		section_group(&section, &row->head);
		table_text(&section.table, name_of(stats, row->head.item));
		table_text(&section.table, provider_of(stats, row->head.item));
		table_count(&section.table, row->times.count);
		section.table.unknown = row->times.count == 0 && row->n_unfinished > 0;
		table_time(&section.table, row->times.sum);
		table_time(&section.table, histogram_percentile(&row->times, 90));
		section_spread(&section, &row->times);
		section.table.unknown = false;
		table_count(&section.table, row->n_unfinished);
		table_count(&section.table, row->n_instants);
	}
	section_end(&section);
}

static void put_slowest(const struct span_stats *stats, const struct activity *activities)
{
	static const struct column columns[] = {
		{ "NAME", "name", true },    { "ID", "id", true },
		{ "FROM", "ts_ns" },	     { "FOR", "duration_ns" },
		{ "RUNNING", "running_ns" }, { "RUNNABLE", "runnable_ns" },
		{ "BLOCKED", "blocked_ns" }, { NULL, "unknown_ns" },
		{ "", "end", true },	     { 0 },
	};
	const struct report_request *request = stats->request;
	struct section section;
	size_t n_shown = section_begin(
		&section, request, &(struct section_layout){ "The slowest", "slowest", columns },
		BY_THREAD, stats->slowest.n_items);
	for (size_t i = 0; i < n_shown; i++) {
		const struct slow_span *slow = (const struct slow_span *)stats->slowest.items + i;
		uint64_t ns = slow->end_ns - slow->start_ns;
		uint64_t known_ns = activity_known_ns(&activities[i]);
		section_thread(&section, slow->thread, slow->start_ns);
		table_text(&section.table, name_of(stats, slow->name_id));
		table_text(&section.table, slow->label.text);
		section_moment(&section, slow->start_ns);
		table_time(&section.table, ns);
		bool knows_wakes = model_knows(request->model, FACT_BIT(FACT_WAKE));
		for (enum spent spent = 0; spent < N_SPENT; spent++)
			table_if(known_ns && (knows_wakes || spent == SPENT_RUNNING), table_time,
				 &section.table, activities[i].spent_ns[spent]);
		table_time(&section.table,
			   clock_minus(ns, knows_wakes ? known_ns
						       : activities[i].spent_ns[SPENT_RUNNING]));
		table_text(&section.table, slow->unfinished ? "unfinished"
					   : request->json  ? "finished"
							    : "");
	}
	section_end(&section);
}

static int split_slowest(const struct span_stats *stats, struct error *err)
{
	size_t n = stats->slowest.n_items;
	_cleanup_free_ struct activity *activities = calloc(n + 1, sizeof(*activities));
	if (!activities)
		return error_no_memory(err);
	for (size_t i = 0; i < n; i++) {
		const struct slow_span *slow = (const struct slow_span *)stats->slowest.items + i;
		activities[i].thread =
			slow->thread_is_known && slow->thread->traced ? slow->thread : NULL;
		activities[i].range = (struct time_range){ slow->start_ns, slow->end_ns };
	}

	int r = activities_measure(stats->request->model, activities, n, err);
	if (r >= 0)
		put_slowest(stats, activities);
	return r;
}

int report_spans(const struct report_request *request, struct error *err)
{
	_cleanup_(stats_deinit) struct span_stats stats = { 0 };
	int r = measure(&stats, request, err);
	if (r < 0)
		return r;

	put_rows(&stats);
	if (stats.rows.n_rows == 0)
		request_note_nothing(request, "spans", "spans");
	if (stats.n_dropped)
		sentences_add(request->notes, "%s %s dropped.",
			      format_counted(stats.n_dropped, "span message").text,
			      stats.n_dropped == 1 ? "was" : "were");
	return split_slowest(&stats, err);
}

int spans_find(const struct report_request *request, struct sentences *findings, struct error *err)
{
	_cleanup_(stats_deinit) struct span_stats stats = { 0 };
	int r = measure(&stats, request, err);
	const struct slow_span *slow = stats.slowest.items;
	if (r < 0 || !slow || slow->end_ns - slow->start_ns < NOTABLE_NS)
		return r;

	struct subject subject = { slow->thread->tid, slow->start_ns, slow->end_ns };
	sentences_add_about(findings, slow->end_ns - slow->start_ns, subject,
			    "The span %s (id %s) of %s took %s%s, from %s.",
			    name_of(&stats, slow->name_id), slow->label.text,
			    thread_describe(slow->thread, slow->start_ns).text,
			    slow->unfinished ? "at least " : "",
			    format_time(slow->end_ns - slow->start_ns).text,
			    format_wall(request->file, slow->start_ns).text);
	return 0;
}
