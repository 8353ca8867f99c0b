/* `report sched`: who ran, and who waited for a CPU. */
#include "client/model/query.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/quantity.h"

#define NOTABLE_WAIT_NS NS_PER_MS
#define NOTABLE_BLOCK_NS (10 * NS_PER_MS)

struct sched_row {
	struct group_row head;
	uint64_t run_ns, cut_run_ns, blocked_ns, n_switches;
	struct histogram waits;
};

struct cpu_row {
	uint64_t busy_ns, idle_ns, n_switches;
};

struct sched_stats {
	struct group_table rows;
	struct top_n waits, blocks; /* of struct interval */
	struct cpu_row cpus[CPUS_MAX];
};

struct sched_scan {
	struct group_rule rows_rule;
	struct top_n_rule longest_rule;
	struct sched_stats total;
};

static bool merge_row(void *into_row, const void *from_row)
{
	struct sched_row *into = into_row;
	const struct sched_row *from = from_row;
	into->run_ns += from->run_ns;
	into->cut_run_ns += from->cut_run_ns;
	into->blocked_ns += from->blocked_ns;
	into->n_switches += from->n_switches;
	return histogram_merge(&into->waits, &from->waits);
}

static void deinit_row(void *row)
{
	histogram_deinit(&((struct sched_row *)row)->waits);
}

static int compare_rows(const void *left, const void *right)
{
	const struct sched_row *a = left, *b = right;
	return COMPARE(b->run_ns + b->cut_run_ns + b->waits.sum,
		       a->run_ns + a->cut_run_ns + a->waits.sum);
}

static inline bool offer(struct top_n *longest, const struct top_n_rule *rule,
			 const struct interval *interval)
{
	const struct interval *bar = top_n_cutoff(longest, rule);
	if (likely(bar && interval_ns(interval) < interval_ns(bar)) || interval->open_start)
		return true;
	return top_n_offer(longest, rule, interval);
}

/* A run counts for each name and label that the thread had during it, for as long as it had it. */
static void add_run(struct sched_stats *stats, const struct group_rule *rule,
		    const struct interval *run)
{
	bool switched_in =
		!run->open_start && !run->continued && run->extent.from_ns == run->from_ns;
	struct cpu_row *cpu = &stats->cpus[run->cpu];
	*(run->thread->tid ? &cpu->busy_ns : &cpu->idle_ns) += interval_ns(run);
	cpu->n_switches += switched_in;

	uint64_t from_ns = run->from_ns;
	do {
		struct sched_row *row =
			group_table_find(&stats->rows, rule, run->thread, from_ns, 0);
		if (unlikely(stats->rows.failed))
			return;
		uint64_t to_ns = MIN(run->to_ns, stats->rows.caches[run->thread->index].until_ns);
		if (row) {
			*(interval_is_whole(run) ? &row->run_ns : &row->cut_run_ns) +=
				to_ns - from_ns;
			row->n_switches += switched_in && from_ns == run->from_ns;
		}
		from_ns = to_ns;
	} while (unlikely(from_ns < run->to_ns));
}

static bool see(void *userdata, void *worker, const struct interval *interval)
{
	const struct sched_scan *scan = userdata;
	struct sched_stats *stats = worker;
	bool is_run = interval->kind == INTERVAL_RUN, is_runnable = interval_is_runnable(interval);
	if ((!is_run && !is_runnable && interval->state != STATE_UNINTERRUPTIBLE) ||
	    (interval->cpu >= 0 && !cpu_set_has(&scan->rows_rule.scope->cpus, interval->cpu)))
		return true;
	if (is_run) {
		add_run(stats, &scan->rows_rule, interval);
		return true;
	}

	struct sched_row *row = group_table_find(&stats->rows, &scan->rows_rule, interval->thread,
						 interval->to_ns, 0);
	if (!row)
		return true;
	if (!is_runnable) {
		row->blocked_ns += interval_ns(interval);
		return offer(&stats->blocks, &scan->longest_rule, interval);
	}
	if (interval->kind == INTERVAL_WAIT && interval_is_whole(interval) &&
	    !histogram_add(&row->waits, interval_ns(interval)))
		return false;
	return offer(&stats->waits, &scan->longest_rule, interval);
}

static bool finish(void *userdata, void *worker)
{
	struct sched_scan *scan = userdata;
	const struct sched_stats *stats = worker;
	for (size_t i = 0; i < CPUS_MAX; i++) {
		scan->total.cpus[i].busy_ns += stats->cpus[i].busy_ns;
		scan->total.cpus[i].idle_ns += stats->cpus[i].idle_ns;
		scan->total.cpus[i].n_switches += stats->cpus[i].n_switches;
	}
	return group_table_merge(&scan->total.rows, &stats->rows) &&
	       top_n_merge(&scan->total.waits, &scan->longest_rule, &stats->waits) &&
	       top_n_merge(&scan->total.blocks, &scan->longest_rule, &stats->blocks);
}

static void stats_deinit(void *worker)
{
	struct sched_stats *stats = worker;
	group_table_deinit(&stats->rows);
	top_n_deinit(&stats->waits);
	top_n_deinit(&stats->blocks);
}

static void scan_deinit(struct sched_scan *scan)
{
	stats_deinit(&scan->total);
}

static int measure(struct sched_scan *scan, const struct report_request *request, enum group_by by,
		   struct error *err)
{
	scan->rows_rule = (struct group_rule){
		.model = request->model,
		.scope = &request->scope,
		.by = by,
		.row_bytes = sizeof(struct sched_row),
		.merge = merge_row,
		.deinit = deinit_row,
	};
	scan->longest_rule =
		(struct top_n_rule){ sizeof(struct interval), request_longest_rows(request),
				     interval_compare_length };
	struct interval_observer observer = { scan,	    sizeof(struct sched_stats), see, finish,
					      stats_deinit, .skips_sleeps = true };
	int r = schedule_scan(request->model, request->scope.range, &observer, err);
	if (r < 0)
		return r;

	group_table_sort(&scan->total.rows, compare_rows);
	top_n_sort(&scan->total.waits, &scan->longest_rule);
	top_n_sort(&scan->total.blocks, &scan->longest_rule);
	return 0;
}

static void put_rows(const struct report_request *request, const struct sched_scan *scan)
{
	static const struct column columns[] = {
		{ "RUN", "run_ns" },
		{ "+CUT", "cut_run_ns" },
		{ "SWITCHES", "switches" },
		{ "WAIT", "wait_ns" },
		{ NULL, "waits" },
		{ "P50", "p50_wait_ns" },
		{ "P99", "p99_wait_ns" },
		{ "MAX", "max_wait_ns" },
		{ "D STATE", "uninterruptible_ns" },
		{ 0 },
	};
	enum group_by by = scan->rows_rule.by;
	struct section_layout layout = { "Time on a CPU, and waiting for one",
					 group_kinds[by].plural, columns };
	uint64_t gap_ns = gaps_total_ns(&request->model->gaps, request->scope.range);
	bool knows_waits = model_knows(request->model, FACT_BIT(FACT_WAKE)) &&
			   (gap_ns == 0 || gap_ns < request_range_ns(request));
	const struct group_table *rows = &scan->total.rows;
	struct section section;
	size_t n_shown = section_begin(&section, request, &layout, by, rows->n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct sched_row *row = (const struct sched_row *)rows->rows[i];
		section_group(&section, &row->head);
		table_time(&section.table, row->run_ns);
		table_shown_as(&section.table, row->cut_run_ns,
			       row->cut_run_ns ? format_time(row->cut_run_ns).text : "");
		table_count(&section.table, row->n_switches);
		section.table.unknown = !knows_waits;
		table_time(&section.table, row->waits.sum);
		table_count(&section.table, row->waits.count);
		section_spread(&section, &row->waits);
		table_shown_as(&section.table, row->blocked_ns,
			       row->blocked_ns ? format_time(row->blocked_ns).text : "");
		section.table.unknown = false;
		if (row->cut_run_ns && !request->json)
			sentences_add(request->notes,
				      "+CUT is further time on a CPU, in runs whose "
				      "start or end is not in the trace.");
	}
	section_end(&section);
}

static void put_longest(const struct report_request *request, const char *title, const char *key,
			const struct top_n *longest)
{
	static const struct column columns[] = {
		{ "FROM", "ts_ns" },
		{ "FOR", "duration_ns" },
		{ "CPU", "cpu" },
		{ "", "end", true },
		{ 0 },
	};
	struct section section;
	size_t n_shown =
		section_begin(&section, request, &(struct section_layout){ title, key, columns },
			      BY_THREAD, longest->n_items);
	for (size_t i = 0; i < n_shown; i++) {
		const struct interval *interval = (const struct interval *)longest->items + i;
		section_thread(&section, interval->thread, interval->to_ns);
		section_moment(&section, interval->from_ns);
		table_time(&section.table, interval_ns(interval));
		table_if(interval->cpu >= 0, table_id, &section.table, interval->cpu);
		table_text(&section.table, interval->open_end ? "unfinished"
					   : request->json    ? "finished"
							      : "");
	}
	section_end(&section);
}

static size_t count_cpus(const struct report_request *request, const struct sched_stats *stats)
{
	size_t n_cpus = 0;
	for (size_t i = 0; i < CPUS_MAX && !request->file->header->narrowed; i++)
		n_cpus += stats->cpus[i].busy_ns + stats->cpus[i].idle_ns > 0;
	return n_cpus;
}

static void put_cpus(const struct report_request *request, const struct sched_stats *stats)
{
	static const struct column columns[] = {
		{ "CPU", "cpu" },	   { "BUSY", "busy_ns" },      { "IDLE", "idle_ns" },
		{ "USE", "busy_percent" }, { "SWITCHES", "switches" }, { 0 },
	};
	struct section section;
	size_t n_left = section_begin(&section, request,
				      &(struct section_layout){ "CPUs", "cpus", columns },
				      BY_DEFAULT, count_cpus(request, stats));
	for (size_t i = 0; n_left > 0; i++) {
		const struct cpu_row *cpu = &stats->cpus[i];
		if (cpu->busy_ns + cpu->idle_ns == 0)
			continue;
		table_id(&section.table, (int64_t)i);
		table_time(&section.table, cpu->busy_ns);
		table_time(&section.table, cpu->idle_ns);
		table_percent(&section.table, cpu->busy_ns, cpu->busy_ns + cpu->idle_ns);
		table_count(&section.table, cpu->n_switches);
		n_left--;
	}
	section_end(&section);
}

int report_sched(const struct report_request *request, struct error *err)
{
	_cleanup_(scan_deinit) struct sched_scan scan = { 0 };
	int r = measure(&scan, request, request->by ?: BY_THREAD, err);
	if (r < 0)
		return r;

	put_rows(request, &scan);
	put_longest(request, "Longest waits for a CPU", "worst_waits", &scan.total.waits);
	put_longest(request, "Longest uninterruptible sleeps", "worst_blocks", &scan.total.blocks);
	put_cpus(request, &scan.total);
	if (scan.total.rows.n_rows == 0)
		request_note_nothing(request, "context switches", "sched");
	return 0;
}

static void find_longest(const struct report_request *request, const struct top_n *longest,
			 uint64_t notable_ns, const char *doing, struct sentences *findings)
{
	const struct interval *worst = longest->items;
	if (longest->n_items == 0 || interval_ns(worst) < notable_ns)
		return;
	struct subject subject = { worst->thread->tid, worst->from_ns, worst->to_ns };
	sentences_add_about(findings, interval_ns(worst), subject, "%s spent %s%s %s, from %s.",
			    thread_describe(worst->thread, worst->to_ns).text,
			    worst->open_end ? "at least " : "",
			    format_time(interval_ns(worst)).text, doing,
			    format_wall(request->file, worst->from_ns).text);
}

static void find_busiest(const struct report_request *request, const struct sched_stats *stats,
			 struct sentences *findings)
{
	const struct sched_row *busiest = NULL;
	uint64_t most_ns = 0, busy_ns = 0, known_ns = 0;
	for (size_t i = 0; i < stats->rows.n_rows; i++) {
		const struct sched_row *row = (const struct sched_row *)stats->rows.rows[i];
		if (row->run_ns + row->cut_run_ns > most_ns) {
			most_ns = row->run_ns + row->cut_run_ns;
			busiest = row;
		}
	}
	for (size_t i = 0; i < CPUS_MAX; i++) {
		busy_ns += stats->cpus[i].busy_ns;
		known_ns += stats->cpus[i].busy_ns + stats->cpus[i].idle_ns;
	}

	size_t n_cpus = count_cpus(request, stats);
	if (n_cpus)
		sentences_add(findings, "%zu CPU%s %.0f%% busy.", n_cpus,
			      n_cpus == 1 ? " was" : "s were",
			      100.0 * (double)busy_ns / (double)known_ns);
	if (busiest)
		sentences_add(
			findings, "The busiest process was %s, with %s of CPU time.",
			thread_describe(busiest->head.group->thread, request_last_ns(request)).text,
			format_time(most_ns).text);
}

int sched_find(const struct report_request *request, struct sentences *findings, struct error *err)
{
	_cleanup_(scan_deinit) struct sched_scan scan = { 0 };
	int r = measure(&scan, request, BY_PROCESS, err);
	if (r < 0)
		return r;

	const struct top_n *waits = &scan.total.waits;
	find_longest(request, waits, NOTABLE_WAIT_NS, "waiting for a CPU", findings);
	find_longest(request, &scan.total.blocks, NOTABLE_BLOCK_NS, "in uninterruptible sleep",
		     findings);
	bool saw_all = model_knows(request->model, FACT_BIT(FACT_WAKE)) &&
		       !gaps_total_ns(&request->model->gaps, request->scope.range);
	if (saw_all && waits->n_items && interval_ns(waits->items) < NOTABLE_WAIT_NS)
		sentences_add(findings, "No thread waited longer than %s for a CPU.",
			      format_time(interval_ns(waits->items)).text);
	find_busiest(request, &scan.total, findings);
	return 0;
}
