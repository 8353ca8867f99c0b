#include "client/html/flames.h"

#include "client/html/stack_table.h"
#include "client/model/query.h"
#include "client/reports/reports.h"
#include "common/base/text.h"

static const struct graph {
	const char *key;
	enum chunk_kind kind;
	int (*report)(const struct report_request *request, struct error *err);
} graphs[] = {
	{ "profile", CHUNK_SAMPLES, report_profile },
	{ "offcpu", CHUNK_OFF_CPU, report_offcpu },
};

/* The totals and the notes, as the command line has them. */
static int put_report(const struct report_request *outer, const struct graph *graph,
		      struct error *err)
{
	_cleanup_(sentences_deinit) struct sentences notes = { 0 };
	struct report_request request = *outer;
	request.max_rows = 0;
	request.notes = &notes;
	json_object(request.json, "report");
	int r = graph->report(&request, err);
	sentences_put_json(&notes, request.json, "notes");
	json_object_end(request.json);
	return r;
}

static uint32_t add_stack(struct stack_table *table, const struct stack_totals *totals,
			  uint32_t stack)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	uint32_t frames[STACK_DEPTH_MAX];
	for (size_t i = stack_totals_frames(totals, stack, frames); i-- > 0;) {
		const char *name = stack_totals_name(totals, frames[i]);
		text_put_escaped(&text, name, strlen(name));
		buffer_put_text(&text, "\n");
	}
	table->failed |= text.failed;
	return stack_table_add(table, buffer_text(&text));
}

static void put_groups(const struct interner *groups, struct json *json)
{
	json_array(json, "groups");
	items_foreach(item, groups->items, groups->n_items) {
		const struct group *group = *(const struct group *const *)(*item)->bytes;
		json_object(json, NULL);
		json_string(json, "label", group->label);
		json_int(json, "pid", group->pid);
		json_int(json, "tid", group->tid);
		json_object_end(json);
	}
	json_array_end(json);
}

/* Each row is three numbers: its group, its stack and its weight. The heaviest come first. */
static void put_rows(const struct stack_totals *totals, struct json *json)
{
	_cleanup_(stack_table_deinit) struct stack_table table = { 0 };
	_cleanup_(interner_deinit) struct interner groups = { 0 };
	json_array(json, "rows");
	items_foreach(row, totals->rows, MIN(totals->n_rows, FLAME_ROWS_MAX)) {
		uint32_t stack = add_stack(&table, totals, row->key.stack);
		const struct interned *group =
			interner_add(&groups, &row->key.group, sizeof(void *), NULL);
		table.failed |= !group;
		if (table.is_full || table.failed)
			break;
		json_uint(json, NULL, group->id - 1);
		json_uint(json, NULL, stack);
		json_uint(json, NULL, totals->kind == CHUNK_OFF_CPU ? row->weight : row->n_samples);
	}
	json_array_end(json);
	put_groups(&groups, json);
	stack_table_put_json(&table, json);
}

static int put_graph(const struct report_request *request, const struct graph *graph,
		     struct error *err)
{
	_cleanup_stack_totals_ struct stack_totals totals = { 0 };
	enum group_by by = request->by ?: BY_PROCESS;
	int r = stack_totals_load(&totals, request, graph->kind, by, request->symbolizer, err);
	if (r < 0)
		return r;
	stack_totals_sort(&totals);

	json_object(request->json, graph->key);
	json_string(request->json, "by", group_kinds[by].name);
	json_uint(request->json, "in_file", summary_count_stacks(request->file, graph->kind));
	put_rows(&totals, request->json);
	r = put_report(request, graph, err);
	json_object_end(request->json);
	return r;
}

int flames_put_json(const struct report_request *request, struct error *err)
{
	int r = 0;
	for (size_t i = 0; i < ARRAY_SIZE(graphs) && r >= 0; i++)
		r = put_graph(request, &graphs[i], err);
	return r;
}
