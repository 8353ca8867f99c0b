/* `report profile` and `report offcpu`. */
#include "client/base/table.h"
#include "client/reports/functions.h"
#include "client/reports/reports.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"

/* Each takes a screen's worth of lines, so fewer are shown than rows of a table. */
#define ROWS_PER_SHOWN_WAIT 4

struct view {
	const struct report_request *request;
	enum group_by by;
	struct stack_totals totals;
	struct function_table functions;
	uint64_t n_lost;
};

static void view_deinit(struct view *view)
{
	function_table_deinit(&view->functions);
	stack_totals_deinit(&view->totals);
}

static void note_gaps(struct view *view)
{
	const struct scope *scope = &view->request->scope;
	struct {
		uint64_t n_gaps, n_lost;
	} by_reason[UINT8_MAX + 1] = { 0 };

	trace_file_foreach_gap(info, view->request->file) {
		if (info->kind != view->totals.kind || !scope_has_gap(scope, info) ||
		    (info->cpu != CHUNK_NO_CPU && !cpu_set_has(&scope->cpus, (unsigned)info->cpu)))
			continue;
		by_reason[info->gap.reason].n_gaps++;
		by_reason[info->gap.reason].n_lost += info->gap.n_lost;
		view->n_lost += info->gap.n_lost;
	}
	for (unsigned reason = 0; reason <= UINT8_MAX; reason++) {
		uint64_t n_gaps = by_reason[reason].n_gaps, n_lost = by_reason[reason].n_lost;
		if (n_gaps)
			sentences_add(view->request->notes,
				      "%s gap%s (%s)%s%s; time in a gap is credited to nobody.",
				      format_count(n_gaps).text, n_gaps == 1 ? "" : "s",
				      gap_reason_name(reason), n_lost ? " lost " : "",
				      n_lost ? format_count(n_lost).text : "");
	}
}

static void note_stacks(const struct stack_totals *totals, struct sentences *notes)
{
	if (totals->kind == CHUNK_OFF_CPU)
		sentences_add(notes, "Off-CPU stacks rely on frame pointers: code built without "
				     "them hides its callers.");
	else if (totals->source && totals->source->stacks == TRACEDD__STACKS__STACKS_FP)
		sentences_add(notes, "These stacks rely on frame pointers: for code built without "
				     "them, record with --stacks dwarf.");
	if (totals->source && totals->source->sampled_every_ns)
		sentences_add(
			notes,
			"Shorter waits are sampled, and each one counts for %s. `tracectl report "
			"evidence` tells how many were skipped.",
			format_time(totals->source->sampled_every_ns).text);
	if (totals->n_partial)
		sentences_add(notes, "%s %s outermost frame.",
			      format_counted(totals->n_partial, "stack").text,
			      totals->n_partial == 1 ? "stops short of its"
						     : "stop short of their");
	if (totals->n_not_unwound)
		sentences_add(notes,
			      "%s got only a kernel stack and leaf, because the "
			      "unwinder was behind or had crashed.",
			      format_counted(totals->n_not_unwound, "sample").text);
}

static int view_load(struct view *view, enum chunk_kind kind, struct error *err)
{
	const struct report_request *request = view->request;
	int r = stack_totals_load(&view->totals, request, kind, view->by, request->symbolizer, err);
	if (r < 0)
		return r;
	if (view->totals.n_samples > 0)
		note_stacks(&view->totals, request->notes);
	note_gaps(view);
	return function_table_init(&view->functions, &view->totals, err);
}

static int compare_items(const void *left, const void *right)
{
	const struct interned *const *a = left, *const *b = right;
	return strcmp((*a)->bytes, (*b)->bytes);
}

/* In text, the symbolizer has already printed its warnings. */
static void put_warnings(const struct view *view)
{
	struct json *json = view->request->json;
	if (!json)
		return;
	const struct interner *warnings = symbolizer_warnings(view->request->symbolizer);
	_cleanup_free_ struct interned **sorted = calloc(warnings->n_items + 1, sizeof(void *));
	json->out->failed |= !sorted;
	json_array(json, "warnings");
	if (sorted && warnings->n_items) {
		memcpy(sorted, warnings->items, warnings->n_items * sizeof(void *));
		qsort(sorted, warnings->n_items, sizeof(void *), compare_items);
		for (size_t i = 0; i < warnings->n_items; i++)
			json_string(json, NULL, sorted[i]->bytes);
	}
	json_array_end(json);
}

/* Appends the columns that name a group; put_group_cells() fills them. */
static size_t add_group_columns(struct column *columns, size_t n, enum group_by by)
{
	if (by == BY_THREAD)
		columns[n++] = (struct column){ "TID", "tid" };
	if (by == BY_THREAD || by == BY_PROCESS) {
		columns[n++] = (struct column){ by == BY_PROCESS ? "PID" : NULL, "pid" };
		columns[n++] = (struct column){ "COMM", "comm", true };
	}
	if (by >= BY_UNIT)
		columns[n++] = (struct column){ group_kinds[by].title, group_kinds[by].name, true };
	return n;
}

static void put_group_cells(struct table *table, const struct view *view, const struct group *group)
{
	if (view->by == BY_THREAD)
		table_id(table, group->tid);
	if (view->by == BY_THREAD || view->by == BY_PROCESS)
		table_id(table, group->pid);
	if (view->by != BY_DEFAULT)
		table_text(table, group->label);
}

static void put_amount(struct table *table, const struct view *view, struct share share)
{
	if (view->totals.kind == CHUNK_OFF_CPU)
		table_time(table, share.weight);
	else
		table_count(table, share.n_samples);
}

static void put_groups(const struct view *view)
{
	const struct report_request *request = view->request;
	bool waits = view->totals.kind == CHUNK_OFF_CPU;
	struct column columns[6] = {
		{ "SHARE", "percent" },
		{ waits ? "WAITS" : "SAMPLES", waits ? "waits" : "samples" },
		{ waits ? "TIME" : NULL, waits ? "total_ns" : NULL },
	};
	if (!request->json)
		buffer_put_text(request->out, "\n");

	struct table table;
	table_begin(&table, columns, add_group_columns(columns, 3, view->by), request->json,
		    group_kinds[view->by].plural, request->out);
	for (size_t i = 0; i < MIN(view->functions.n_groups, request->max_rows); i++) {
		const struct group_share *row = &view->functions.groups[i];
		table_percent(&table, row->total.weight, view->totals.weight);
		table_count(&table, row->total.n_samples);
		table_time(&table, row->total.weight);
		put_group_cells(&table, view, row->group);
	}
	table_end(&table);
}

/* "file.c:12" for people, the whole path for programs, and "" where it is unknown. */
static const char *format_line(const struct view *view, const struct frame *frame,
			       struct buffer *text)
{
	const char *source = stack_set_text(&view->totals.set, frame->source);
	const char *slash = source && !view->request->json ? strrchr(source, '/') : NULL;
	buffer_clear(text);
	if (source)
		buffer_printf(text, "%s:%u", slash ? slash + 1 : source, (unsigned)frame->line);
	return buffer_text(text);
}

static void put_functions(struct view *view, bool by_children)
{
	const struct report_request *request = view->request;
	bool waits = view->totals.kind == CHUNK_OFF_CPU;
	struct column columns[10] = {
		{ "SELF", "self_percent" },
		{ "CHILDREN", "children_percent" },
		{ by_children ? NULL : "SAMPLES", waits ? "self_ns" : "self" },
		{ by_children ? (waits ? "TIME" : "SAMPLES") : NULL,
		  waits ? "children_ns" : "children" },
	};
	size_t n_columns = add_group_columns(columns, 4, view->by);
	columns[n_columns++] = (struct column){ "MODULE", "module", true };
	columns[n_columns++] = (struct column){ "LINE", "line", true };
	columns[n_columns++] = (struct column){ "FUNCTION", "function", true };
	if (!request->json)
		buffer_put_text(request->out, by_children ? "\nWith what they call\n"
							  : "\nIn the function itself\n");

	function_table_sort(&view->functions, by_children);
	_cleanup_buffer_ struct buffer line = { 0 };
	struct table table;
	table_begin(&table, columns, n_columns, request->json, "functions", request->out);
	for (size_t i = 0; i < MIN(view->functions.n_rows, request->max_rows); i++) {
		const struct function_row *row = &view->functions.rows[i];
		if (!request->json && !by_children && row->self.weight == 0)
			break;
		table_percent(&table, row->self.weight, view->totals.weight);
		table_percent(&table, row->children.weight, view->totals.weight);
		put_amount(&table, view, row->self);
		put_amount(&table, view, row->children);
		put_group_cells(&table, view, row->group);
		table_text(&table, row->module);
		table_text(&table,
			   row->hottest->source ? format_line(view, row->hottest, &line) : NULL);
		table_text(&table, row->name);
	}
	table_end(&table);
}

static void put_escaped(struct buffer *out, const char *before, const char *text)
{
	buffer_put_text(out, before);
	text_put_escaped(out, text, strlen(text));
}

static void note_nothing(const struct report_request *request, bool asked, const char *what,
			 const char *option)
{
	const Tracedd__Header *header = request->file->header;
	if (asked)
		sentences_add(request->notes, "No %s were recorded in this scope.", what);
	else
		sentences_add(request->notes, "This trace has no %s. Record them with %s.", what,
			      option);
	for (size_t i = 0; asked && i < header->n_notes; i++)
		sentences_add(request->notes, "The recorder noted: %s", header->notes[i]);
}

static void put_figure(struct json *json, const char *key, bool is_known, uint64_t value)
{
	if (is_known)
		json_uint(json, key, value);
	else
		json_null(json, key);
}

int report_profile(const struct report_request *request, struct error *err)
{
	_cleanup_(view_deinit) struct view view = { .request = request, .by = request->by };
	int r = view_load(&view, CHUNK_SAMPLES, err);
	if (r < 0)
		return r;

	const struct stack_totals *totals = &view.totals;
	const Tracedd__SessionSpec *spec = request->file->header->spec;
	if (totals->n_samples == 0)
		note_nothing(request, spec->sample_hz, "stack samples", "--sample 99");
	if (request->json) {
		json_string(request->json, "event", totals->source ? totals->source->event : NULL);
		put_figure(request->json, "hz", totals->source,
			   totals->source ? totals->source->hz : 0);
		json_uint(request->json, "samples", totals->n_samples);
		json_uint(request->json, "lost", view.n_lost);
		json_uint(request->json, "partial_stacks", totals->n_partial);
		json_uint(request->json, "not_unwound", totals->n_not_unwound);
	} else if (totals->n_samples > 0) {
		buffer_printf(request->out, "%s", format_counted(totals->n_samples, "sample").text);
		put_escaped(request->out, " of ", totals->source->event);
		buffer_printf(request->out, " at %u Hz\n", totals->source->hz);
	}

	if (request->json || totals->n_samples > 0) {
		if (view.by != BY_DEFAULT)
			put_groups(&view);
		put_functions(&view, false);
		if (!request->json)
			put_functions(&view, true);
	}
	put_warnings(&view);
	return 0;
}

static void put_stack_json(const struct view *view, uint32_t stack)
{
	uint32_t frames[STACK_DEPTH_MAX];
	size_t n_frames = stack_totals_frames(&view->totals, stack, frames);
	json_array(view->request->json, "stack");
	for (size_t i = 0; i < n_frames; i++)
		json_string(view->request->json, NULL, stack_totals_name(&view->totals, frames[i]));
	json_array_end(view->request->json);
}

static void put_group_json(const struct view *view, const struct group *group, enum group_by by)
{
	struct json *json = view->request->json;
	if (by == BY_THREAD)
		json_int(json, "tid", group->tid);
	if (by < BY_UNIT)
		json_int(json, "pid", group->pid);
	json_string(json, by >= BY_UNIT ? group_kinds[by].name : "comm", group->label);
}

static void put_object_json(const struct view *view, const struct wait_object *object)
{
	static const char *const texts[OBJECT_TEXTS] = { "path",     "mount", "file_system", "disk",
							 "protocol", "local", "peer" };
	static const char *const flags[] = { "listens",	    "accepted",	      "connecting",
					     "one_of_many", "unacknowledged", "mutex",
					     "parked" };
	struct json *json = view->request->json;
	if (!object) {
		json_null(json, "object");
		return;
	}
	json_object(json, "object");
	json_string(json, "kind", object_kind_name(object->kind));
	json_uint(json, "id", object->id);
	if (object->peer_id)
		json_uint(json, "peer_id", object->peer_id);
	if (object->other_pid)
		json_int(json, "other_pid", object->other_pid);
	for (size_t i = 0; i < OBJECT_TEXTS; i++)
		if (object->texts[i])
			json_string(json, texts[i],
				    stack_set_text(&view->totals.set, object->texts[i]));
	json_array(json, "flags");
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (object->flags >> i & 1)
			json_string(json, NULL, flags[i]);
	json_array_end(json);
	json_object_end(json);
}

static void put_wait_json(const struct view *view, const struct stack_row *row)
{
	static const char *const states[] = { NULL, "S", "D", "T", "t", "D", "I" };
	static const char *const contexts[] = { NULL, "task", "softirq", "hardirq" };
	const struct stack_set *set = &view->totals.set;
	struct json *json = view->request->json;
	json_object(json, NULL);
	put_group_json(view, row->key.group, view->by);
	json_uint(json, "count", row->n_samples);
	json_uint(json, "total_ns", row->weight);
	json_uint(json, "max_ns", row->max_weight);
	json_uint(json, "max_start_ns", row->max_ts_ns);
	json_string(json, "state", states[row->key.state]);
	json_bool(json, "iowait", row->key.in_iowait);
	json_string(json, "syscall", stack_set_text(set, row->key.syscall));
	put_object_json(view, stack_set_object(set, row->key.object));
	put_stack_json(view, row->key.stack);
	if (row->key.waker_kind == WAKER_TASK || row->key.waker_kind == WAKER_INTERRUPT) {
		json_object(json, "waker");
		json_string(json, "kind", row->key.waker_group ? "task" : "interrupt");
		json_string(json, "context", contexts[row->key.waker_context]);
		if (row->key.waker_group)
			put_group_json(view, row->key.waker_group, BY_THREAD);
		put_stack_json(view, row->key.waker_stack);
		json_object_end(json);
	} else {
		json_null(json, "waker");
	}
	json_object_end(json);
}

static void put_stack_text(const struct view *view, uint32_t stack)
{
	struct buffer *out = view->request->out;
	_cleanup_buffer_ struct buffer line = { 0 };
	uint32_t frames[STACK_DEPTH_MAX];
	for (size_t i = stack_totals_frames(&view->totals, stack, frames); i-- > 0;) {
		const struct frame *frame = stack_set_frame(&view->totals.set, frames[i]);
		put_escaped(out, "      ", stack_totals_name(&view->totals, frames[i]));
		if (frame->source)
			put_escaped(out, "  ", format_line(view, frame, &line));
		buffer_put_text(out, frame->inlined ? " (inlined)\n" : "\n");
	}
}

static void put_group_text(const struct view *view, const char *before, const struct group *group)
{
	put_escaped(view->request->out, before, group->label);
	if (group->pid)
		buffer_printf(view->request->out, " (%s %d)", group->tid ? "tid" : "pid",
			      group->tid ? group->tid : group->pid);
}

static void put_subject_text(const struct view *view, const struct stack_key *key)
{
	const struct stack_set *set = &view->totals.set;
	struct buffer *out = view->request->out;
	_cleanup_buffer_ struct buffer name = { 0 };
	if (key->syscall)
		put_escaped(out, "  in ", stack_set_text(set, key->syscall));
	if (key->object) {
		wait_object_describe(set, stack_set_object(set, key->object), &name);
		put_escaped(out, key->syscall ? ", on " : "  on ", buffer_text(&name));
	}
	if (key->syscall || key->object)
		buffer_put_text(out, "\n");
}

static void put_wait_text(const struct view *view, const struct stack_row *row)
{
	struct buffer *out = view->request->out;
	put_group_text(view, "\n", row->key.group);
	buffer_printf(out, " waited %s", format_time(row->weight).text);
	if (row->n_samples > 1)
		buffer_printf(out, " in %s waits, the longest %s",
			      format_count(row->n_samples).text, format_time(row->max_weight).text);
	buffer_printf(out, " from %s\n", format_wall(view->request->file, row->max_ts_ns).text);
	put_subject_text(view, &row->key);
	put_stack_text(view, row->key.stack);

	if (row->key.waker_group)
		put_group_text(view, "  woken by ", row->key.waker_group);
	else if (row->key.waker_kind == WAKER_UNKNOWN)
		buffer_put_text(out, "  who woke it is unknown");
	else
		buffer_put_text(out, row->key.waker_kind == WAKER_INTERRUPT
					     ? "  woken by an interrupt"
					     : "  still waiting when the recording ended");
	buffer_put_text(out, "\n");
	put_stack_text(view, row->key.waker_stack);
}

static void put_waits(struct view *view)
{
	const struct report_request *request = view->request;
	stack_totals_sort(&view->totals);
	if (!request->json) {
		size_t n_shown = MAX(request->max_rows / ROWS_PER_SHOWN_WAIT, 1);
		for (size_t i = 0; i < MIN(view->totals.n_rows, n_shown); i++)
			put_wait_text(view, &view->totals.rows[i]);
		return;
	}
	json_array(request->json, "stacks");
	for (size_t i = 0; i < MIN(view->totals.n_rows, request->max_rows); i++)
		put_wait_json(view, &view->totals.rows[i]);
	json_array_end(request->json);
}

int report_offcpu(const struct report_request *request, struct error *err)
{
	_cleanup_(view_deinit) struct view view = {
		.request = request,
		.by = request->by == BY_DEFAULT ? BY_THREAD : request->by,
	};
	int r = view_load(&view, CHUNK_OFF_CPU, err);
	if (r < 0)
		return r;

	const struct stack_totals *totals = &view.totals;
	const Tracedd__SessionSpec *spec = request->file->header->spec;
	bool is_recorded = spec->off_cpu_ns || spec_has_preset(spec, "stalls") || totals->source;
	if (totals->n_samples == 0)
		note_nothing(request, is_recorded, "off-CPU stacks", "--off-cpu 10ms");
	if (request->json) {
		put_figure(request->json, "min_wait_ns", is_recorded,
			   totals->source ? totals->source->min_wait_ns : spec->off_cpu_ns);
		json_uint(request->json, "waits", totals->n_samples);
		put_figure(request->json, "total_ns", is_recorded, totals->weight);
		json_uint(request->json, "lost", view.n_lost);
	} else if (totals->n_samples > 0) {
		buffer_printf(request->out, "%s of at least %s%s, %s in all\n",
			      format_counted(totals->n_samples, "wait").text,
			      format_time(totals->source->min_wait_ns).text,
			      totals->source->sampled_every_ns ? " or sampled" : "",
			      format_time(totals->weight).text);
	}

	if (request->json || totals->n_samples > 0) {
		put_groups(&view);
		put_functions(&view, true);
		put_waits(&view);
	}
	put_warnings(&view);
	return 0;
}
