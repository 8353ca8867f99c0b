#include "client/html/trace_block.h"

#include <time.h>

#include "client/html/answers.h"
#include "client/html/flames.h"
#include "client/html/heat.h"
#include "client/html/page.h"
#include "client/html/timeline_data.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/search.h"

/* Of one pair of clock readings. */
#define CLOCK_STEPS_MAX 8

/* What a clock on the wall showed: nanoseconds since 1970 by the local time, or else since boot. */
static uint64_t shown_ns(const struct trace_file *file, uint64_t ts_ns)
{
	uint64_t ns = trace_file_realtime_ns(file, ts_ns);
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct tm local = { 0 };
	if (has_wall_clock(file))
		localtime_r(&seconds, &local);
	return ns + (uint64_t)local.tm_gmtoff * NS_PER_S;
}

static bool keeps_pace(const struct trace_file *file, uint64_t from_ns, uint64_t to_ns)
{
	return shown_ns(file, to_ns) - shown_ns(file, from_ns) == to_ns - from_ns;
}

static void put_setting(const struct trace_file *file, uint64_t ts_ns, struct json *json)
{
	json_object(json, NULL);
	json_uint(json, "ts_ns", ts_ns);
	json_uint(json, "seconds", shown_ns(file, ts_ns) / NS_PER_S);
	json_uint(json, "nanos", shown_ns(file, ts_ns) % NS_PER_S);
	json_object_end(json);
}

/* The clock at the start, and wherever it was set or the zone's offset changed. */
static void put_clock(const struct trace_file *file, struct json *json)
{
	json_array(json, "clock");
	uint64_t last_ns = file->start_ns;
	put_setting(file, last_ns, json);
	for (size_t next = 0; next <= file->n_clocks; next++) {
		uint64_t until_ns =
			MIN(file->end_ns,
			    next < file->n_clocks ? file->clocks[next].boot_ns : UINT64_MAX);
		for (size_t n = 0; n < CLOCK_STEPS_MAX && last_ns < until_ns &&
				   !keeps_pace(file, last_ns, until_ns);
		     n++) {
			last_ns += count_leading(i, until_ns - last_ns,
						 keeps_pace(file, last_ns, last_ns + i));
			put_setting(file, last_ns, json);
		}
	}
	json_array_end(json);
}

static void put_head(const struct report_request *request)
{
	const struct trace_file *file = request->file;
	struct json *json = request->json;
	uint64_t gap_ns = gaps_total_ns(&request->model->gaps, request->scope.range);
	uint64_t realtime_ns = trace_file_realtime_ns(file, request->scope.range.from_ns);
	/* This comes first: the script counts all times from it, lest they lose their precision. */
	json_uint(json, "start_ns", file->start_ns);
	json_uint(json, "end_ns", file->end_ns);
	json_uint(json, "from_ns", request->scope.range.from_ns);
	json_uint(json, "to_ns", request_last_ns(request));
	json_string(json, "host", file->header->host->hostname);
	json_uint(json, "machines", file->n_machines);
	json_string(json, "date", has_wall_clock(file) ? format_rfc3339(realtime_ns).text : NULL);
	json_bool(json, "knows_switches", model_knows(request->model, FACT_BIT(FACT_SWITCH)));
	json_bool(json, "knows_waits",
		  model_knows(request->model, FACT_BIT(FACT_WAKE)) &&
			  (gap_ns == 0 || gap_ns < request_range_ns(request)));
	json_bool(json, "narrowed", file->header->narrowed);
	put_clock(file, json);
	page_put_options(request->call, json);

	json_array(json, "firings");
	items_foreach(firing, file->header->firings, file->header->n_firings) {
		json_object(json, NULL);
		json_uint(json, "ts_ns", (*firing)->ts_ns);
		json_string(json, "rule", (*firing)->rule);
		json_object_end(json);
	}
	json_array_end(json);
}

static int put_summary(const struct report_request *request, struct error *err)
{
	_cleanup_(sentences_deinit) struct sentences about = { 0 }, findings = { 0 };
	struct json *json = request->json;
	summary_describe(request, &about);
	sentences_put_json(&about, json, "about");

	int r = summary_find(request, &findings, err);
	json->out->failed |= findings.failed;
	json_array(json, "findings");
	items_foreach(finding, findings.items, findings.n_items) {
		json_object(json, NULL);
		json_string(json, "text", finding->text);
		if (finding->subject.to_ns) {
			json_int(json, "tid", finding->subject.tid);
			json_uint(json, "from_ns", finding->subject.from_ns);
			json_uint(json, "to_ns", finding->subject.to_ns);
		}
		json_object_end(json);
	}
	json_array_end(json);
	return r;
}

static int put_tables(const struct report_request *outer, struct error *err)
{
	static const struct option_row top_row = { "top" };
	struct report_request request = *outer;
	/* With --top, the tables of the longest are as long as they may be. */
	request.call = &(struct invocation){ .options = &(struct given_option){ &top_row, "" },
					     .n_options = 1 };
	request.by = BY_THREAD;
	json_uint(request.json, "rows_max", request.max_rows);
	json_object(request.json, "sched");
	int r = report_sched(&request, err);
	json_object_end(request.json);
	if (r < 0 || request.file->totals.n_spans == 0)
		return r;

	request.by = BY_DEFAULT;
	json_object(request.json, "spans");
	r = report_spans(&request, err);
	json_object_end(request.json);
	return r;
}

static bool range_holds(struct time_range outer, struct time_range inner)
{
	return outer.from_ns <= inner.from_ns && outer.to_ns >= inner.to_ns;
}

/* SCOPE's range, and all of a stall that reaches out of it. */
static struct time_range shown_range(const struct report_request *request, const struct cast *cast)
{
	struct time_range range = request->scope.range;
	items_foreach(member, cast->members, cast->n_members) {
		range.from_ns = MIN(range.from_ns, member->range.from_ns);
		range.to_ns = MAX(range.to_ns, member->range.to_ns);
	}
	return range_overlap(range, model_whole_range(request->model));
}

static int put_timeline(const struct report_request *request, struct explanation *why,
			const struct cast *cast, const struct heat *heat, struct error *err)
{
	_cleanup_free_ struct interval *wanted =
		calloc((size_t)HEAT_COLUMNS * HEAT_ROWS, sizeof(*wanted));
	if (!wanted)
		return error_no_memory(err);
	_cleanup_(lanes_deinit) struct lanes lanes = {
		request,
		shown_range(request, cast),
		answer_surroundings(why),
		cast->members,
		cast->n_members,
		wanted,
	};
	array_foreach(column, heat->cells)
		array_foreach(cell, *column)
			if (cell->n_waits)
				wanted[lanes.n_wanted++] = cell->longest;
	int r = lanes_load(&lanes, err);

	_cleanup_(timeline_deinit) struct timeline own = { 0 };
	struct timeline *known =
		range_holds(why->timeline.range, lanes.range) ? &why->timeline : &own;
	if (r >= 0 && known == &own)
		r = timeline_load(&own, request->model, lanes.range, STALL_MIN_NS, err);
	return r < 0 ? r : timeline_data_put_json(&lanes, known, err);
}

static int put_charts(const struct report_request *request, struct explanation *why,
		      struct error *err)
{
	_cleanup_(cast_deinit) struct cast cast = { 0 };
	_cleanup_free_ struct heat *heat = calloc(1, sizeof(*heat));
	int r = heat ? heat_measure(heat, request, err) : error_no_memory(err);
	if (r < 0)
		return r;
	heat_put_json(heat, request);
	r = answers_put_json(request, why, &cast, err);
	return r < 0 ? r : put_timeline(request, why, &cast, heat, err);
}

int trace_block_put(const struct report_request *outer, struct explanation *why, const char *name,
		    struct buffer *data, struct error *err)
{
	_cleanup_(sentences_deinit) struct sentences notes = { 0 };
	struct json json = page_block_begin(data, name);
	struct report_request request = *outer;
	request.out = data;
	request.json = &json;
	request.notes = &notes;
	request.max_rows = PAGE_THREAD_ROWS_MAX;

	put_head(&request);
	int r = put_summary(&request, err);
	if (r >= 0)
		r = flames_put_json(&request, err);
	if (r >= 0)
		r = put_charts(&request, why, err);
	if (r >= 0)
		r = put_tables(&request, err);
	if (r < 0)
		return r;

	request_note_limits(&request);
	if (symbolizer_warnings(request.symbolizer)->n_items)
		sentences_add(&notes, "Some frames have no names, since their binaries were not at "
				      "hand. Give them with --symbols DIR.");
	sentences_put_json(&notes, &json, "notes");
	page_block_end(&json);
	return data->failed ? error_no_memory(err) : 0;
}

int trace_block_put_file(const struct invocation *call, struct trace_file *file,
			 const struct scope *scope, const char *name, struct buffer *data,
			 struct error *err)
{
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	int r = symbolizer_new(call, file, &symbolizer, err);
	if (r < 0)
		return r;

	/* Gaps must be known beforehand, so a pass that meets a damaged chunk does not count. */
	size_t size_before = data->size;
	do {
		_cleanup_(model_freep) struct model *model = NULL;
		_cleanup_(explanation_deinit) struct explanation why = { 0 };
		data->size = size_before;
		r = model_new(file, 0, &model, err);
		struct report_request request = { call, file, *scope, .model = model,
						  .symbolizer = symbolizer };
		if (r >= 0)
			r = explanation_make(&why, &request, err);
		if (r >= 0)
			r = trace_block_put(&request, &why, name, data, err);
	} while (trace_file_apply_damage(file));
	return r;
}
