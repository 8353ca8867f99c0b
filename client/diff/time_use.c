#include "client/diff/time_use.h"

#include "client/explain/habit.h"
#include "client/explain/stall_search.h"
#include "client/model/group_table.h"

/* Its item is the mechanism times N_SPENT, plus how the time was spent. */
struct use_row {
	struct group_row head;
	uint64_t ns;
};

struct scan {
	struct group_rule rule;
	struct detail detail;
	bool has_gaps;
	struct group_table total;
};

static void scan_deinit(struct scan *scan)
{
	group_table_deinit(&scan->total);
}

static bool merge_row(void *into, const void *from)
{
	((struct use_row *)into)->ns += ((const struct use_row *)from)->ns;
	return true;
}

static void add(const struct scan *scan, struct group_table *table, const struct interval *interval,
		enum spent spent, unsigned mechanism)
{
	const struct scope *scope = scan->rule.scope;
	struct time_range range = range_overlap(
		scope->range, (struct time_range){ interval->from_ns, interval->to_ns });
	if (!range_ns(range) || (interval->cpu >= 0 && !cpu_set_has(&scope->cpus, interval->cpu)))
		return;
	struct use_row *row = group_table_find(table, &scan->rule, interval->thread,
					       range.to_ns - 1, mechanism * N_SPENT + spent);
	if (row)
		row->ns += range_ns(range) -
			   (scan->has_gaps ? gaps_total_ns(&scan->rule.model->gaps, range) : 0);
}

static bool is_short(const struct scan *scan, const struct interval *interval)
{
	return range_ns(interval->extent) < scan->detail.shortest_ns;
}

/* The timeline may have merged runs and short steps, so those come from the model itself. */
static bool see(void *userdata, void *worker, const struct interval *interval)
{
	const struct scan *scan = userdata;
	if (interval->kind == INTERVAL_RUN)
		add(scan, worker, interval, SPENT_RUNNING, MECHANISM_RUNNING);
	else if (is_short(scan, interval))
		add(scan, worker, interval,
		    interval_is_runnable(interval) ? SPENT_RUNNABLE : SPENT_BLOCKED,
		    MECHANISM_TOO_SHORT);
	return !((struct group_table *)worker)->failed;
}

static bool finish(void *userdata, void *worker)
{
	return group_table_merge(&((struct scan *)userdata)->total, worker);
}

static void deinit_worker(void *worker)
{
	group_table_deinit(worker);
}

/* Whether a thread that waits for work shows up at all is chance, which is no change. */
static bool is_idle(const struct step *step)
{
	if (step->hindrance)
		return false;
	if (step->nature == NATURE_IDLE || !interval_is_whole(&step->interval))
		return true;
	return step_ns(step) >= STALL_MIN_NS &&
	       (step->mechanism == MECHANISM_TIMER || step->mechanism == MECHANISM_LOCK ||
		step->mechanism == MECHANISM_UNKNOWN);
}

static void add_track(struct scan *scan, const struct track *track)
{
	for (size_t i = 0; i < track->n_steps; i++) {
		const struct step *step = &track->steps[i];
		if (step->is_merged || step->spent == SPENT_RUNNING ||
		    is_short(scan, &step->interval))
			continue;
		if (step->spent == SPENT_RUNNABLE)
			add(scan, &scan->total, &step->interval, SPENT_RUNNABLE,
			    scan->detail.has_evidence ? step->mechanism : MECHANISM_CPU);
		else if (!is_idle(step))
			add(scan, &scan->total, &step->interval, SPENT_BLOCKED,
			    scan->detail.has_evidence ? step->mechanism : MECHANISM_UNKNOWN);
	}
}

static int add_steps(struct scan *scan, struct error *err)
{
	_cleanup_(timeline_deinit) struct timeline timeline = { 0 };
	int r = timeline_load(&timeline, scan->rule.model, scan->rule.scope->range, STALL_MIN_NS,
			      err);
	if (r < 0)
		return r;
	scan->detail.shortest_ns = MAX(scan->detail.shortest_ns, timeline.shortest_ns);
	scan->detail.has_evidence &= timeline.evidence->has_preset;
	for (size_t i = 0; i < timeline.n_tracks; i++)
		add_track(scan, habit_track(&timeline, timeline.tracks[i].thread));
	return timeline.failed || scan->total.failed ? error_no_memory(err) : 0;
}

/* Ids differ from trace to trace, so a thread or a process goes by its unit and its name. */
static bool visit_row(const struct use_row *row, uint64_t last_ns, time_use_visitor *visit,
		      void *userdata)
{
	const struct group *group = row->head.group;
	char unit[UNIT_NAME_BYTES];
	struct time_use use = {
		.label = group->thread	 ? thread_unit(group->thread, last_ns, unit)
			 : *group->label ? group->label
					 : NULL,
		.name = group->thread ? thread_name(group->thread, last_ns) : NULL,
		.spent = (enum spent)(row->head.item % N_SPENT),
		.mechanism = (unsigned)(row->head.item / N_SPENT),
		.ns = row->ns,
	};
	return row->ns == 0 || visit(&use, userdata);
}

int time_use_visit(const struct report_request *request, struct detail *detail,
		   time_use_visitor *visit, void *userdata, struct error *err)
{
	struct time_range range = request->scope.range;
	_cleanup_(scan_deinit) struct scan scan = {
		.rule = { request->model, &request->scope, request->by,
			  .row_bytes = sizeof(struct use_row), .merge = merge_row },
		.detail = *detail,
		.has_gaps = gaps_total_ns(&request->model->gaps, range),
	};
	const struct interval_observer observer = { &scan, sizeof(struct group_table), see, finish,
						    deinit_worker };
	int r = add_steps(&scan, err);
	if (r >= 0)
		r = schedule_scan(request->model, range, &observer, err);
	if (r < 0)
		return r;

	*detail = scan.detail;
	for (size_t i = 0; i < scan.total.n_rows; i++)
		if (!visit_row((const struct use_row *)scan.total.rows[i], range.to_ns - 1, visit,
			       userdata))
			return error_no_memory(err);
	return 0;
}
