/* `report memory`: resident memory over time, reclaim, and what the OOM killer did. */
#include "client/model/query.h"
#include "client/reports/pair_stats.h"
#include "client/reports/reports.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"

#define RSS_STEPS 24
#define KILLS_MAX 1000
#define NOTABLE_RECLAIM_NS NS_PER_MS

struct rss_row {
	struct group_row head;
	int64_t now_bytes[N_RSS_MEMBERS];
	uint64_t peak_bytes, peak_anon_bytes, peak_ns;
	uint64_t steps_bytes[RSS_STEPS]; /* the most within each */
	size_t n_steps, n_unknown_steps; /* those before the first report */
	uint8_t reported; /* a bit for each member */
};

struct kill {
	const struct thread *victim;
	uint64_t ts_ns;
};

struct memory {
	const struct report_request *request;
	struct group_rule rule;
	struct group_table rows;
	struct kill kills[KILLS_MAX];
	size_t n_kills;
};

static void memory_deinit(struct memory *memory)
{
	group_table_deinit(&memory->rows);
}

static uint64_t step_ns(const struct report_request *request)
{
	return request_range_ns(request) / RSS_STEPS + 1;
}

static uint64_t resident_bytes(const struct rss_row *row)
{
	int64_t sum =
		row->now_bytes[RSS_FILE] + row->now_bytes[RSS_ANON] + row->now_bytes[RSS_SHMEM];
	return (uint64_t)MAX(sum, 0);
}

static void note_level(struct rss_row *row, size_t step, uint64_t ts_ns)
{
	uint64_t bytes = resident_bytes(row);
	row->steps_bytes[step] = MAX(row->steps_bytes[step], bytes);
	row->peak_anon_bytes =
		MAX(row->peak_anon_bytes, (uint64_t)MAX(row->now_bytes[RSS_ANON], 0));
	if (bytes > row->peak_bytes) {
		row->peak_bytes = bytes;
		row->peak_ns = ts_ns;
	}
}

/* Carries the present level on into each step up to this one. */
static void fill_steps(const struct report_request *request, struct rss_row *row, size_t step)
{
	for (; row->n_steps <= step; row->n_steps++)
		note_level(row, row->n_steps,
			   request->scope.range.from_ns + row->n_steps * step_ns(request));
}

static bool see_change(void *userdata, const struct thread *thread, uint64_t ts_ns,
		       enum rss_member member, int64_t by_bytes)
{
	struct memory *memory = userdata;
	const struct report_request *request = memory->request;
	/* A process's memory stays in one row, whatever it was called on the way. */
	struct rss_row *row =
		group_table_find(&memory->rows, &memory->rule, thread, request_last_ns(request), 0);
	if (!row)
		return !memory->rows.failed;

	bool in_range = ts_ns >= request->scope.range.from_ns;
	size_t step = clock_minus(ts_ns, request->scope.range.from_ns) / step_ns(request);
	step = MIN(step, RSS_STEPS - 1);
	if (!row->reported &&
	    (!row->head.group->thread || thread->since_ns <= request->file->start_ns))
		row->n_unknown_steps = step;
	row->reported |= 1 << member;
	if (in_range)
		fill_steps(request, row, step);
	row->now_bytes[member] += by_bytes;
	if (in_range)
		note_level(row, step, ts_ns);
	return true;
}

static bool see_kill(void *userdata, const struct thread *victim, uint64_t ts_ns)
{
	struct memory *memory = userdata;
	const struct scope *scope = &memory->request->scope;
	if (ts_ns >= scope->range.from_ns && scope_has_thread(scope, victim, ts_ns) &&
	    memory->n_kills < KILLS_MAX)
		memory->kills[memory->n_kills++] = (struct kill){ victim, ts_ns };
	return true;
}

static int compare_rows(const void *left, const void *right)
{
	const struct rss_row *a = left, *b = right;
	return COMPARE(b->peak_bytes, a->peak_bytes);
}

static void put_steps(struct section *section, const struct rss_row *row)
{
	static const char *const bars[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	_cleanup_buffer_ struct buffer line = { 0 };
	for (size_t i = 0; i < RSS_STEPS; i++) {
		uint64_t level = row->steps_bytes[i] / (row->peak_bytes / ARRAY_SIZE(bars) + 1);
		buffer_put_text(&line, row->steps_bytes[i] ? bars[level] : " ");
	}
	table_series(&section->table, row->steps_bytes, RSS_STEPS, row->n_unknown_steps,
		     buffer_text(&line));
}

static void put_resident_memory(struct memory *memory)
{
	static const struct column columns[] = {
		{ "PEAK RSS", "peak_rss_bytes" },
		{ "AT", "peak_ts_ns" },
		{ "PEAK ANON", "peak_anon_bytes" },
		{ "LAST RSS", "last_rss_bytes" },
		{ "LAST SWAP", "last_swap_bytes" },
		{ "OVER TIME", "rss_bytes", true },
		{ 0 },
	};
	const struct report_request *request = memory->request;
	for (size_t i = 0; i < memory->rows.n_rows; i++)
		fill_steps(request, (struct rss_row *)memory->rows.rows[i], RSS_STEPS - 1);
	group_table_sort(&memory->rows, compare_rows);

	struct section_layout layout = { "Resident memory", group_kinds[memory->rule.by].plural,
					 columns };
	struct section section;
	size_t n_shown =
		section_begin(&section, request, &layout, memory->rule.by, memory->rows.n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct rss_row *row = (const struct rss_row *)memory->rows.rows[i];
		section_group(&section, &row->head);
		table_size(&section.table, row->peak_bytes);
		section_moment(&section, MAX(row->peak_ns, request->scope.range.from_ns));
		table_if(row->reported & 1 << RSS_ANON, table_size, &section.table,
			 row->peak_anon_bytes);
		table_size(&section.table, resident_bytes(row));
		table_if(row->reported & 1 << RSS_SWAP, table_size, &section.table,
			 (uint64_t)MAX(row->now_bytes[RSS_SWAP], 0));
		put_steps(&section, row);
	}
	section_end(&section);
}

static void put_kills(const struct memory *memory)
{
	static const struct column columns[] = { { "AT", "ts_ns" }, { 0 } };
	struct section section;
	size_t n_shown = section_begin(
		&section, memory->request,
		&(struct section_layout){ "Killed for lack of memory", "oom_kills", columns },
		BY_THREAD, memory->n_kills);
	for (size_t i = 0; i < n_shown; i++) {
		section_thread(&section, memory->kills[i].victim, memory->kills[i].ts_ns);
		section_moment(&section, memory->kills[i].ts_ns);
	}
	section_end(&section);
}

static struct pair_reading read_reclaim(const struct pair *pair)
{
	return (struct pair_reading){ .item = pair->begin.reclaim.who,
				      .amount = pair->end.reclaim.n_pages };
}

static void put_reclaim(const struct report_request *request, const struct pair_stats *stats)
{
	static const char *const kinds[N_RECLAIMERS] = { "direct", "cgroup", "kswapd" };
	static const struct column columns[] = {
		{ "KIND", "kind", true }, { "COUNT", "count" }, { "PAGES", "pages" },
		{ "TIME", "total_ns" },	  SPREAD_COLUMNS,	{ 0 },
	};
	struct section section;
	size_t n_shown = section_begin(&section, request,
				       &(struct section_layout){ "Reclaim", "reclaim", columns },
				       stats->by, stats->total.rows.n_rows);
	for (size_t i = 0; i < n_shown; i++) {
		const struct pair_row *row = pair_row_at(&stats->total.rows, i);
		section_group(&section, &row->head);
		table_text(&section.table, kinds[row->head.item]);
		table_count(&section.table, row->times.count);
		table_if(row->head.item != RECLAIM_KSWAPD, table_count, &section.table,
			 row->amount);
		table_time(&section.table, row->times.sum);
		section_spread(&section, &row->times);
	}
	section_end(&section);
}

static int measure(struct memory *memory, struct pair_stats *reclaim, bool with_rss,
		   struct error *err)
{
	const struct report_request *request = memory->request;
	memory->rule = (struct group_rule){
		.model = request->model,
		.scope = &request->scope,
		.by = MAX(request->by, BY_PROCESS),
		.row_bytes = sizeof(struct rss_row),
	};
	struct resident_memory_observer observer = { memory, with_rss ? see_change : NULL,
						     see_kill };
	int r = resident_memory_scan(request->model, request->scope.range, &observer, err);
	if (r < 0)
		return r;

	reclaim->kinds = FACTS_RECLAIM;
	reclaim->read = read_reclaim;
	return pair_stats_measure(reclaim, request, err);
}

int report_memory(const struct report_request *request, struct error *err)
{
	_cleanup_(memory_deinit) struct memory memory = { .request = request };
	_cleanup_(pair_stats_deinit) struct pair_stats reclaim = { .by = request->by
										 ?: BY_PROCESS };
	int r = measure(&memory, &reclaim, true, err);
	if (r < 0)
		return r;

	if (request->json)
		json_uint(request->json, "step_ns", step_ns(request));
	put_resident_memory(&memory);
	put_reclaim(request, &reclaim);
	put_kills(&memory);
	if (memory.rows.n_rows)
		sentences_add(
			request->notes,
			"The kernel reports a process's file, anonymous and shared pages only "
			"when their number changes. Those that never did are left out.");
	else if (reclaim.total.rows.n_rows + memory.n_kills == 0)
		request_note_nothing(request, "memory events", "memory");

	static const char *const parts[] = { [FACT_RSS] = "Resident memory was",
					     [FACT_RECLAIM_END] = "Reclaim was",
					     [FACT_OOM_KILL] = "OOM kills were" };
	for (size_t kind = 0; kind < ARRAY_SIZE(parts); kind++)
		if (parts[kind] && !model_knows(request->model, FACT_BIT(kind)) &&
		    memory.rows.n_rows + reclaim.total.rows.n_rows + memory.n_kills)
			sentences_add(request->notes,
				      "%s not recorded; --preset memory records all.", parts[kind]);
	return 0;
}

int memory_find(const struct report_request *request, struct sentences *findings, struct error *err)
{
	_cleanup_(memory_deinit) struct memory memory = { .request = request };
	_cleanup_(pair_stats_deinit) struct pair_stats reclaim = { .by = BY_PROCESS };
	int r = measure(&memory, &reclaim, false, err);
	if (r < 0)
		return r;

	if (memory.n_kills)
		sentences_add_weighted(
			findings, UINT64_MAX, "The kernel killed %s for lack of memory at %s%s.",
			thread_describe(memory.kills[0].victim, memory.kills[0].ts_ns).text,
			format_wall(request->file, memory.kills[0].ts_ns).text,
			memory.n_kills > 1 ? ", and others later" : "");

	for (size_t i = 0; i < reclaim.total.rows.n_rows; i++) {
		const struct pair_row *row = pair_row_at(&reclaim.total.rows, i);
		if (row->head.item == RECLAIM_KSWAPD || row->times.sum < NOTABLE_RECLAIM_NS)
			continue;
		sentences_add_weighted(
			findings, row->times.sum, "%s spent %s reclaiming memory%s.",
			thread_describe(row->head.group->thread, request_last_ns(request)).text,
			format_time(row->times.sum).text,
			row->head.item == RECLAIM_CGROUP ? " at its cgroup's limit" : "");
		break;
	}
	return 0;
}
