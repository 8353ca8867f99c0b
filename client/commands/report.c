/* `tracectl report` and `tracectl why`. */
#include "client/base/pool.h"
#include "client/explain/explanation.h"
#include "client/html/page.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define TEXT_ROWS_DEFAULT 25

struct report_kind {
	const char *name;
	int (*run)(const struct report_request *request, struct error *err);
	bool is_of_stacks;
};

static const struct report_kind report_kinds[] = {
	{ "summary", report_summary },
	{ "sched", report_sched },
	{ "profile", report_profile, true },
	{ "offcpu", report_offcpu, true },
	{ "irq", report_irq },
	{ "io", report_io },
	{ "syscalls", report_syscalls },
	{ "memory", report_memory },
	{ "spans", report_spans },
	{ "evidence", report_evidence },
};

/* One pass over the file, and what it gave. */
struct pass {
	struct report_request request;
	struct explanation why;
	struct sentences notes;
	struct buffer out, page;
	struct json json;
};

static void pass_deinit(struct pass *pass)
{
	explanation_deinit(&pass->why);
	model_free(pass->request.model);
	sentences_deinit(&pass->notes);
	buffer_deinit(&pass->out);
	buffer_deinit(&pass->page);
}

static int parse_options(const struct invocation *call, struct report_request *request,
			 struct error *err)
{
	const char *top = invocation_option(call, "top");
	const char *threads = invocation_option(call, "threads");
	uint64_t n_rows = call->json ? 0 : TEXT_ROWS_DEFAULT, n_threads = 0;

	if (scope_parse_by(call, &request->by, err) < 0)
		return USAGE_ERROR;
	if (top && !text_to_uint(top, UINT32_MAX, &n_rows))
		return error_say(err, USAGE_ERROR, "--top takes a number of rows, not '%s'", top);
	if (threads && (!text_to_uint(threads, POOL_THREADS_MAX, &n_threads) || n_threads == 0))
		return error_say(err, USAGE_ERROR, "-j takes a number from 1 to %d, not '%s'",
				 POOL_THREADS_MAX, threads);
	request->max_rows = n_rows ?: SIZE_MAX;
	request->n_threads = (unsigned)n_threads;
	return 0;
}

static int put_report(const struct report_request *request, const struct report_kind *kind,
		      struct error *err)
{
	if (request->json && !kind->is_of_stacks) {
		json_uint(request->json, "start_ns", request->scope.range.from_ns);
		json_uint(request->json, "end_ns", request_last_ns(request));
		json_uint(request->json, "gap_ns",
			  gaps_total_ns(&request->model->gaps, request->scope.range));
	}
	return kind->run(request, err);
}

/* `kind` is NULL for `why`. Nothing is written yet, since the pass may meet damage. */
static int pass_run(struct pass *pass, const struct report_kind *kind, struct error *err)
{
	struct report_request *request = &pass->request;
	const char *html = invocation_option(request->call, "html");
	pass->json.out = request->out = &pass->out;
	request->notes = &pass->notes;
	request->json = request->call->json ? &pass->json : NULL;

	int r = model_new(request->file, request->n_threads, &request->model, err);
	if (r >= 0 && (html || !kind))
		r = explanation_make(&pass->why, request, err);
	if (r >= 0 && html)
		r = page_make(request, &pass->why, &pass->page, err);
	if (r < 0 || (html && text_equal(html, "-")))
		return r;

	if (request->json)
		json_object(request->json, NULL);
	if (kind)
		r = put_report(request, kind, err);
	else if (request->json)
		explanation_put_json(&pass->why, request->json);
	else
		explanation_put_text(&pass->why, request->file, request->out);

	(kind && kind->is_of_stacks ? request_note_damage : request_note_limits)(request);
	if (request->json) {
		sentences_put_json(&pass->notes, request->json, "notes");
		json_object_end(request->json);
		json_end_line(request->json);
	} else if (pass->notes.n_items) {
		buffer_put_text(request->out, request->out->size ? "\n" : "");
		sentences_put_text(&pass->notes, "", request->out);
	}
	return r;
}

static int pass_write(struct pass *pass, struct error *err)
{
	const char *path = invocation_option(pass->request.call, "html");
	_cleanup_(output_file_deinit) struct output_file output = { .fd = -1 };
	int r = path ? output_file_open(&output, path, err) : 0;
	if (r >= 0 && path) {
		r = fd_write_all(output.fd, pass->page.data, pass->page.size);
		r = r < 0 ? error_set(err, r, "writing %s", path)
			  : output_file_commit(&output, err);
	}
	return r < 0 ? r : command_print(&pass->out, err);
}

static int analyse(const struct invocation *call, const struct report_kind *kind, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	struct report_request request = { .call = call };
	int r = parse_options(call, &request, err);
	if (r >= 0)
		r = scope_open_file(call, &file, err);
	if (r >= 0)
		r = scope_init(&request.scope, call, file, err);
	if (r >= 0)
		r = symbolizer_new(call, file, &symbolizer, err);
	if (r < 0)
		return r;
	request.file = file;
	request.symbolizer = symbolizer;

	/* Gaps must be known beforehand, so a pass that meets a damaged chunk does not count. */
	for (;;) {
		_cleanup_(pass_deinit) struct pass pass = { request };
		r = pass_run(&pass, kind, err);
		if (!trace_file_apply_damage(file))
			return r < 0 ? r : pass_write(&pass, err);
	}
}

static int find_kind(const struct invocation *call, const struct report_kind **ret,
		     struct error *err)
{
	const char *name = call->operands[0];
	const struct report_kind *named = NULL;
	array_foreach(kind, report_kinds)
		if (text_equal(kind->name, name))
			named = kind;

	if (call->n_operands == 1 && named && access(name, F_OK) < 0)
		return error_say(err, USAGE_ERROR, "name a trace file: tracectl report %s FILE",
				 name);
	if (call->n_operands == 2 && !named)
		return error_say(err, USAGE_ERROR,
				 "'%s' is not a report; there are summary, sched, profile, offcpu, "
				 "irq, io, syscalls, memory, spans and evidence",
				 name);
	*ret = call->n_operands == 2 ? named : &report_kinds[0];
	return 0;
}

static int run_report(const struct invocation *call, struct error *err)
{
	const struct report_kind *kind = NULL;
	int r = find_kind(call, &kind, err);
	return r < 0 ? r : analyse(call, kind, err);
}

static int run_why(const struct invocation *call, struct error *err)
{
	return analyse(call, NULL, err);
}

/* clang-format off */
#define SHARED_OPTION_ROWS \
	{ "threads", 'j', "THREADS", "Decode with this many threads; by default one a CPU, up to 8" }, \
	{ "html", 0, "FILE", "Also write a self-contained page, with a timeline and graphs" }
/* clang-format on */

static const struct option_row report_options[] = {
	{ "by", 0, "GROUP", "Add up by thread, process, unit, container or pod" },
	{ "top", 0, "N", "Show N rows a table, or all with 0; by default 25, and all with --json" },
	SHARED_OPTION_ROWS,
	{ 0 },
};

static const struct option_row why_options[] = {
	{ "at", 0, "WHEN", "Explain the worst stall at this time" },
	{ "span", 0, "ID", "Explain the span with this id, or the slowest with this name" },
	{ "min", 0, "TIME", "Look for stalls this long or longer; by default 250ms" },
	SHARED_OPTION_ROWS,
	{ 0 },
};

const struct command command_report = {
	.name = "report",
	.operands = "[REPORT] FILE",
	.help = "Sum up a trace",
	.details =
		"REPORT is one of:\n"
		"  summary   What was recorded, lost and found; the default\n"
		"  sched     Time on a CPU and waiting for one, and the worst waits\n"
		"  profile   Stack samples by function\n"
		"  offcpu    The stacks of long waits\n"
		"  irq       Time in interrupt handlers and softirqs\n"
		"  io        Block requests' latency by device\n"
		"  syscalls  Time and errors by system call\n"
		"  memory    Resident memory over time, reclaim and OOM kills\n"
		"  spans     Applications' spans, and where the slowest spent their time\n"
		"  evidence  Throttling, limits, disks and rare incidents, from --preset stalls\n",
	.min_operands = 1,
	.max_operands = 2,
	.options = { report_options, range_options, scope_options, symbol_options,
		     machine_options },
	.run = run_report,
};

const struct command command_why = {
	.name = "why",
	.operands = "FILE",
	.help = "Explain a stall: its mechanism, its culprit, and what to change",
	.details = "By default, the stall that fired the trace's rule, or else the worst one.\n"
		   "A stall is a stretch in which a thread had work, and got far less done than it\n"
		   "usually does. Threads that are merely idle are never the answer.\n",
	.min_operands = 1,
	.max_operands = 1,
	.options = { why_options, range_options, scope_options, symbol_options, machine_options },
	.run = run_why,
};
