#include "client/reports/layout.h"

#include "client/base/clock_steps.h"
#include "client/base/sentences.h"
#include "client/model/names_json.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"

#define GAPS_NAMED_MAX 4

static const struct column *const group_columns[] = {
	[BY_DEFAULT] = (const struct column[]){ { 0 } },
	[BY_THREAD] = (const struct column[]){ { "THREAD", "comm", true },
					       { "TID", "tid" },
					       { "PID", "pid" },
					       { "UNIT", NULL, true },
					       { 0 } },
	[BY_PROCESS] = (const struct column[]){ { "PROCESS", "comm", true },
						{ "PID", "pid" },
						{ "UNIT", NULL, true },
						{ 0 } },
};

static size_t add_columns(struct section *section, size_t n, const struct column *columns)
{
	for (; columns->title || columns->key; columns++) {
		assert(n < TABLE_COLUMNS_MAX);
		section->columns[n++] = *columns;
	}
	return n;
}

size_t section_begin(struct section *section, const struct report_request *request,
		     const struct section_layout *layout, enum group_by by, size_t n_rows)
{
	size_t n_shown = MIN(n_rows, request->max_rows);
	*section = (struct section){ .request = request, .by = by, .n_left_out = n_rows - n_shown };
	if (!request->json && n_rows == 0)
		return 0;

	const struct column label[] = { { group_kinds[by].title, group_kinds[by].name, true },
					{ 0 } };
	size_t n_columns = add_columns(section, 0, by >= BY_UNIT ? label : group_columns[by]);
	n_columns = add_columns(section, n_columns, layout->columns);
	if (!request->json)
		buffer_printf(request->out, "%s%s\n", request->out->size ? "\n" : "",
			      layout->title);
	table_begin(&section->table, section->columns, n_columns, request->json, layout->key,
		    request->out);
	return n_shown;
}

void section_end(struct section *section)
{
	if (!section->table.columns)
		return;
	table_end(&section->table);
	if (section->n_left_out && !section->request->json)
		buffer_printf(section->request->out, "... and %s more (--top 0 shows all)\n",
			      format_count(section->n_left_out).text);
}

void section_thread(struct section *section, const struct thread *thread, uint64_t ts_ns)
{
	int32_t pid = thread_pid(thread);
	table_text(&section->table, thread_name(thread, ts_ns));
	if (section->by == BY_THREAD)
		table_id(&section->table, thread->tid);
	table_if(pid || section->by == BY_PROCESS, table_id, &section->table, pid ?: thread->tid);

	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(thread->task, ts_ns, &storage);
	char label[LABEL_BYTES + 32];
	const char *owner = cgroup_names_owner(&names, label);
	int32_t container_pid = names.container ? thread_container_pid(thread) : 0;
	if (container_pid)
		snprintf(label + strlen(label), 32, " (pid %d)", container_pid);
	table_text(&section->table, owner);
	if (section->request->json)
		names_put_json(&names, container_pid, section->request->json);
}

void section_group(struct section *section, const struct group_row *row)
{
	if (section->by >= BY_UNIT)
		table_text(&section->table, *row->group->label ? row->group->label : NULL);
	else if (section->by != BY_DEFAULT)
		section_thread(section, row->group->thread, request_last_ns(section->request));
}

void section_moment(struct section *section, uint64_t ts_ns)
{
	table_shown_as(&section->table, ts_ns, format_wall(section->request->file, ts_ns).text);
}

void section_spread(struct section *section, const struct histogram *times)
{
	table_time(&section->table, histogram_percentile(times, 50));
	table_time(&section->table, histogram_percentile(times, 99));
	table_time(&section->table, times->max);
}

size_t request_longest_rows(const struct report_request *request)
{
	bool given = request->call && invocation_option(request->call, "top");
	return given ? MIN(request->max_rows, LONGEST_ROWS_MAX) : LONGEST_ROWS_DEFAULT;
}

uint64_t request_range_ns(const struct report_request *request)
{
	return clock_minus(request_last_ns(request), request->scope.range.from_ns);
}

uint64_t request_last_ns(const struct report_request *request)
{
	return MIN(clock_minus(request->scope.range.to_ns, 1), request->file->end_ns);
}

void request_note_nothing(const struct report_request *request, const char *what,
			  const char *preset)
{
	sentences_add(request->notes,
		      "This part of the trace has no %s%s. They are recorded with --preset %s.",
		      what, scope_narrows_tasks(&request->scope) ? " of the threads asked for" : "",
		      preset);
}

void request_note_damage(const struct report_request *request)
{
	const struct trace_file *file = request->file;
	clock_steps_note(trace_file_clock(file), 0, request->notes);
	if (file->n_damaged)
		sentences_add(request->notes, "%s of the file's chunks %s damaged.",
			      format_count(file->n_damaged).text,
			      file->n_damaged == 1 ? "is" : "are");
	if (file->truncated)
		sentences_add(request->notes, "The file is cut short; this covers what is left.");

	size_t n_gaps = 0;
	trace_file_foreach_gap(info, file) {
		if ((info->gap.reason != GAP_DAMAGED && info->gap.reason != GAP_TRUNCATED) ||
		    !scope_has_gap(&request->scope, info) || ++n_gaps > GAPS_NAMED_MAX)
			continue;
		_cleanup_buffer_ struct buffer text = { 0 };
		gap_describe(file, info, &text);
		sentences_add(request->notes, "Gap: %s.", buffer_text(&text));
	}
	if (n_gaps > GAPS_NAMED_MAX)
		sentences_add(request->notes, "`tracectl info` lists the other gaps.");
}

void request_note_limits(const struct report_request *request)
{
	const struct trace_file *file = request->file;
	size_t n_gaps = 0;
	trace_file_foreach_gap(info, file)
		n_gaps += info->kind == CHUNK_FTRACE && scope_has_gap(&request->scope, info);
	uint64_t gap_ns = gaps_total_ns(&request->model->gaps, request->scope.range);
	if (n_gaps)
		sentences_add(
			request->notes,
			"Events are missing in %s gap%s%s%s. Time inside a gap is credited to "
			"nobody.",
			format_count(n_gaps).text, n_gaps == 1 ? "" : "s", gap_ns ? ", for " : "",
			gap_ns ? format_time(gap_ns).text : "");
	if (model_knows(request->model, FACT_BIT(FACT_SWITCH)) &&
	    !model_knows(request->model, FACT_BIT(FACT_WAKE)))
		sentences_add(request->notes,
			      "Wake-ups were not recorded, so a sleep cannot be told from the wait "
			      "for a CPU after it. They are recorded with --preset sched.");
	if (file->header->narrowed)
		sentences_add(request->notes,
			      "Only some tasks were traced. Other threads were seen "
			      "in passing, so their times are not known.");
	if (model_has_some_cpus(request->model))
		sentences_add(
			request->notes,
			"Only CPUs %s were traced. A wait counts only if it began and ended on "
			"the same one.",
			file->header->spec->cpus);
	request_note_damage(request);
}
