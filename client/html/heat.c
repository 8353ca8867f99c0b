#include "client/html/heat.h"

#include "client/reports/layout.h"

struct counting {
	const struct scope *scope;
	uint64_t column_ns;
	struct heat *total;
};

static uint64_t column_ns(const struct report_request *request)
{
	return request_range_ns(request) / HEAT_COLUMNS + 1;
}

static void add_waits(struct heat_cell *cell, uint64_t n_waits, const struct interval *longest)
{
	if (cell->n_waits == 0 || (interval_ns(longest) >= interval_ns(&cell->longest) &&
				   interval_compare_length(longest, &cell->longest) < 0))
		cell->longest = *longest;
	cell->n_waits += n_waits;
}

static bool see(void *userdata, void *worker, const struct interval *wait)
{
	const struct counting *counting = userdata;
	const struct scope *scope = counting->scope;
	if (!interval_is_runnable(wait) || wait->open_start || !wait->thread->traced ||
	    (wait->cpu >= 0 && !cpu_set_has(&scope->cpus, wait->cpu)) ||
	    (scope_narrows_tasks(scope) && !scope_has_thread(scope, wait->thread, wait->to_ns)))
		return true;

	struct heat *heat = worker;
	uint64_t us = interval_ns(wait) / NS_PER_US;
	uint64_t column = (wait->from_ns - scope->range.from_ns) / counting->column_ns;
	unsigned row = us ? 64 - __builtin_clzll(us) : 0;
	add_waits(&heat->cells[MIN(column, HEAT_COLUMNS - 1)][MIN(row, HEAT_ROWS - 1)], 1, wait);
	heat->n_whole += wait->kind == INTERVAL_WAIT && interval_is_whole(wait);
	return true;
}

static bool finish(void *userdata, void *worker)
{
	struct heat *total = ((struct counting *)userdata)->total;
	const struct heat *heat = worker;
	total->n_whole += heat->n_whole;
	for (size_t column = 0; column < HEAT_COLUMNS; column++) {
		for (size_t row = 0; row < HEAT_ROWS; row++) {
			const struct heat_cell *cell = &heat->cells[column][row];
			if (cell->n_waits)
				add_waits(&total->cells[column][row], cell->n_waits,
					  &cell->longest);
		}
	}
	return true;
}

int heat_measure(struct heat *heat, const struct report_request *request, struct error *err)
{
	struct counting counting = { &request->scope, column_ns(request), heat };
	struct interval_observer observer = { &counting, sizeof(struct heat), see, finish,
					      .skips_sleeps = true };
	return schedule_scan(request->model, request->scope.range, &observer, err);
}

static void put_cell(const struct heat *heat, size_t column, size_t row, struct json *json)
{
	const struct heat_cell *cell = &heat->cells[column][row];
	json_object(json, NULL);
	json_uint(json, "column", column);
	json_uint(json, "row", row);
	json_uint(json, "waits", cell->n_waits);
	json_int(json, "tid", cell->longest.thread->tid);
	json_uint(json, "from_ns", cell->longest.from_ns);
	json_uint(json, "to_ns", cell->longest.to_ns);
	json_object_end(json);
}

void heat_put_json(const struct heat *heat, const struct report_request *request)
{
	struct json *json = request->json;
	json_object(json, "heat");
	json_uint(json, "columns", HEAT_COLUMNS);
	json_uint(json, "rows", HEAT_ROWS);
	json_uint(json, "column_ns", column_ns(request));
	json_uint(json, "whole_waits", heat->n_whole);
	json_array(json, "cells");
	for (size_t column = 0; column < HEAT_COLUMNS; column++)
		for (size_t row = 0; row < HEAT_ROWS; row++)
			if (heat->cells[column][row].n_waits)
				put_cell(heat, column, row, json);
	json_array_end(json);
	json_object_end(json);
}
