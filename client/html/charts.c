#include "client/html/charts.h"

#include "client/model/query.h"
#include "client/reports/layout.h"
#include "common/base/clock.h"

/*
 * The timeline has the longest runs, and as many again around the stall. Bins stand for the rest.
 */
#define RUNS_MAX 50000
#define BUSY_BINS 1000
#define GAPS_MAX 10000
#define HEAT_COLUMNS 120
/* Row 0 is up to 1 microsecond, and each further one doubles. */
#define HEAT_ROWS 28

struct run {
	uint64_t from_ns, to_ns;
	const struct thread *thread;
	uint32_t cpu;
};

struct counts {
	uint64_t n_runs;
	struct top_n runs, stall_runs;
	uint64_t heat[HEAT_COLUMNS][HEAT_ROWS];
	uint64_t busy_ns[][BUSY_BINS]; /* by CPU */
};

struct charts {
	const struct report_request *request;
	struct time_range near_stall;
	uint64_t start_ns, bin_ns, column_ns;
	struct counts *total;
};

static int compare_places(const void *left, const void *right)
{
	const struct run *a = left, *b = right;
	return COMPARE(a->cpu, b->cpu) ?: COMPARE(a->from_ns, b->from_ns);
}

static int compare_lengths(const void *left, const void *right)
{
	const struct run *a = left, *b = right;
	return COMPARE(b->to_ns - b->from_ns, a->to_ns - a->from_ns) ?: compare_places(a, b);
}

static const struct top_n_rule runs_rule = { sizeof(struct run), RUNS_MAX, compare_lengths };

static bool see_run(const struct charts *charts, struct counts *counts,
		    const struct interval *interval)
{
	uint64_t from_ns = interval->from_ns - charts->start_ns;
	uint64_t to_ns = interval->to_ns - charts->start_ns;
	for (uint64_t i = from_ns / charts->bin_ns; i < BUSY_BINS && i * charts->bin_ns < to_ns;
	     i++)
		counts->busy_ns[interval->cpu][i] +=
			MIN(to_ns, (i + 1) * charts->bin_ns) - MAX(from_ns, i * charts->bin_ns);

	bool is_near = interval->from_ns < charts->near_stall.to_ns &&
		       interval->to_ns > charts->near_stall.from_ns;
	struct run run = { interval->from_ns, interval->to_ns, interval->thread,
			   (uint32_t)interval->cpu };
	counts->n_runs++;
	return top_n_offer(is_near ? &counts->stall_runs : &counts->runs, &runs_rule, &run);
}

static bool see(void *userdata, void *worker, const struct interval *interval)
{
	const struct charts *charts = userdata;
	const struct scope *scope = &charts->request->scope;
	struct counts *counts = worker;
	uint64_t ns = interval_ns(interval);
	if (ns == 0 || (interval->cpu >= 0 && !cpu_set_has(&scope->cpus, interval->cpu)))
		return true;
	/* The timeline shows everyone, since a stall's cause is usually outside the scope. */
	if (interval->kind == INTERVAL_RUN)
		return interval->thread->tid == 0 || see_run(charts, counts, interval);

	if (interval_is_runnable(interval) && !interval->open_start && interval->thread->traced &&
	    scope_has_thread(scope, interval->thread, interval->to_ns)) {
		uint64_t column = (interval->from_ns - charts->start_ns) / charts->column_ns;
		unsigned row = ns < NS_PER_US ? 0 : 64 - __builtin_clzll(ns / NS_PER_US);
		counts->heat[MIN(column, HEAT_COLUMNS - 1)][MIN(row, HEAT_ROWS - 1)]++;
	}
	return true;
}

static bool finish(void *userdata, void *worker)
{
	const struct charts *charts = userdata;
	struct counts *total = charts->total;
	const struct counts *counts = worker;
	total->n_runs += counts->n_runs;
	for (size_t i = 0; i < HEAT_COLUMNS; i++)
		for (size_t row = 0; row < HEAT_ROWS; row++)
			total->heat[i][row] += counts->heat[i][row];
	for (size_t cpu = 0; cpu < charts->request->model->n_cpus; cpu++)
		for (size_t i = 0; i < BUSY_BINS; i++)
			total->busy_ns[cpu][i] += counts->busy_ns[cpu][i];
	return top_n_merge(&total->runs, &runs_rule, &counts->runs) &&
	       top_n_merge(&total->stall_runs, &runs_rule, &counts->stall_runs);
}

static void counts_deinit(void *worker)
{
	struct counts *counts = worker;
	top_n_deinit(&counts->runs);
	top_n_deinit(&counts->stall_runs);
}

static void charts_deinit(struct charts *charts)
{
	if (charts->total)
		counts_deinit(charts->total);
	free(charts->total);
}

/* A thread, under the name and in the cgroup that it had during a run. */
struct actor {
	const struct thread *thread;
	const char *name, *cgroup;
};

/* Its index in the page's list, to which it is added if it is new; -1 when memory is out. */
static int64_t list_actor(struct interner *actors, const struct run *run, struct json *list)
{
	const struct task *task = run->thread->task;
	struct actor actor = { run->thread, thread_name(run->thread, run->to_ns),
			       task ? task_history_at(&task->cgroups, run->to_ns) : NULL };
	bool is_new;
	const struct interned *item = interner_add(actors, &actor, sizeof(actor), &is_new);
	if (item && is_new) {
		char unit[UNIT_NAME_BYTES];
		json_object(list, NULL);
		json_string(list, "comm", actor.name);
		json_int(list, "tid", run->thread->tid);
		json_int(list, "pid", thread_pid(run->thread));
		json_string(list, "unit", thread_unit(run->thread, run->to_ns, unit));
		json_object_end(list);
	}
	return item ? (int64_t)item->id - 1 : -1;
}

/* Each run is three numbers: the time since the one before, its length, and its actor. */
static void put_cpu_rows(const struct charts *charts, const struct run *runs,
			 const uint32_t *actors, size_t n_runs)
{
	const struct model *model = charts->request->model;
	struct json *json = charts->request->json;
	size_t at = 0;
	json_array(json, "cpus");
	for (const struct cpu_chunks *source = model->sources;
	     source < model->sources + model->n_sources; source++) {
		if (!cpu_set_has(&charts->request->scope.cpus, source->cpu) ||
		    (source > model->sources && source[-1].cpu == source->cpu))
			continue;
		json_object(json, NULL);
		json_uint(json, "cpu", source->cpu);
		json_array(json, "runs");
		for (uint64_t last_ns = charts->start_ns;
		     at < n_runs && runs[at].cpu == source->cpu; last_ns = runs[at++].to_ns) {
			json_uint(json, NULL, runs[at].from_ns - last_ns);
			json_uint(json, NULL, runs[at].to_ns - runs[at].from_ns);
			json_uint(json, NULL, actors[at]);
		}
		json_array_end(json);
		json_array(json, "busy_percent");
		for (size_t i = 0; i < BUSY_BINS && n_runs < charts->total->n_runs; i++)
			json_uint(json, NULL,
				  charts->total->busy_ns[source->cpu][i] * 100 / charts->bin_ns);
		json_array_end(json);
		json_object_end(json);
	}
	json_array_end(json);
}

static int put_runs(const struct charts *charts, struct error *err)
{
	struct counts *total = charts->total;
	struct json *json = charts->request->json;
	top_n_sort(&total->runs, &runs_rule);
	top_n_sort(&total->stall_runs, &runs_rule);
	size_t n_far = total->runs.n_items, n_runs = n_far + total->stall_runs.n_items;
	_cleanup_free_ struct run *runs = calloc(n_runs + 1, sizeof(*runs));
	_cleanup_free_ uint32_t *indexes = calloc(n_runs + 1, sizeof(*indexes));
	if (!runs || !indexes)
		return error_no_memory(err);
	for (size_t i = 0; i < n_runs; i++)
		runs[i] = i < n_far ? ((struct run *)total->runs.items)[i]
				    : ((struct run *)total->stall_runs.items)[i - n_far];
	qsort(runs, n_runs, sizeof(*runs), compare_places);

	_cleanup_(interner_deinit) struct interner actors = { 0 };
	json_array(json, "actors");
	for (size_t i = 0; i < n_runs; i++) {
		int64_t index = list_actor(&actors, &runs[i], json);
		if (index < 0)
			return error_no_memory(err);
		indexes[i] = (uint32_t)index;
	}
	json_array_end(json);
	json_uint(json, "runs", total->n_runs);
	json_uint(json, "runs_kept", n_runs);
	put_cpu_rows(charts, runs, indexes, n_runs);
	return 0;
}

static void put_range(const struct charts *charts, const char *key, int32_t cpu, uint64_t from_ns,
		      uint64_t to_ns)
{
	struct json *json = charts->request->json;
	json_object(json, key);
	json_int(json, "cpu", cpu);
	json_uint(json, "from", clock_minus(from_ns, charts->start_ns));
	json_uint(json, "to", clock_minus(to_ns, charts->start_ns));
	json_object_end(json);
}

static void put_marks(const struct charts *charts, const struct stall *stall)
{
	const struct trace_file *file = charts->request->file;
	struct json *json = charts->request->json;
	if (stall->thread)
		put_range(charts, "stall", -1, stall->range.from_ns, stall->range.to_ns);

	json_array(json, "gaps");
	size_t n_gaps = 0;
	trace_file_foreach_gap(info, file)
		if (info->kind == CHUNK_FTRACE && !info->gap.tid &&
		    info->gap.to_ns >= charts->start_ns && n_gaps++ < GAPS_MAX)
			put_range(charts, NULL, info->cpu, info->gap.from_ns, info->gap.to_ns);
	json_array_end(json);

	json_array(json, "firings");
	for (size_t i = 0; i < file->header->n_firings; i++)
		if (file->header->firings[i]->ts_ns >= charts->start_ns)
			json_uint(json, NULL, file->header->firings[i]->ts_ns - charts->start_ns);
	json_array_end(json);
}

static void put_heat(const struct charts *charts)
{
	struct json *json = charts->request->json;
	json_uint(json, "column_ns", charts->column_ns);
	json_array(json, "heat");
	array_foreach(column, charts->total->heat) {
		json_array(json, NULL);
		array_foreach(count, *column)
			json_uint(json, NULL, *count);
		json_array_end(json);
	}
	json_array_end(json);
}

int charts_put_json(const struct report_request *request, const struct stall *stall,
		    struct error *err)
{
	size_t counts_bytes =
		sizeof(struct counts) + request->model->n_cpus * sizeof(uint64_t[BUSY_BINS]);
	uint64_t stall_ns = stall->range.to_ns - stall->range.from_ns;
	_cleanup_(charts_deinit) struct charts charts = {
		.request = request,
		.near_stall = { clock_minus(stall->range.from_ns, stall_ns / 2),
				stall->range.to_ns + stall_ns / 2 },
		.start_ns = request->scope.range.from_ns,
		.bin_ns = request_range_ns(request) / BUSY_BINS + 1,
		.column_ns = request_range_ns(request) / HEAT_COLUMNS + 1,
		.total = calloc(1, counts_bytes),
	};
	if (!charts.total)
		return error_no_memory(err);
	struct interval_observer observer = { &charts, counts_bytes,  see,
					      finish,  counts_deinit, .skips_sleeps = true };
	int r = schedule_scan(request->model, request->scope.range, &observer, err);
	if (r < 0)
		return r;

	json_uint(request->json, "start_ns", charts.start_ns);
	json_uint(request->json, "span_ns", request_range_ns(request));
	json_uint(request->json, "bin_ns", charts.bin_ns);
	put_marks(&charts, stall);
	put_heat(&charts);
	return put_runs(&charts, err);
}
