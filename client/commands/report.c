/* `tracectl report` and `tracectl why`. */
#include "client/base/pool.h"
#include "client/explain/explanation.h"
#include "client/html/page.h"
#include "client/model/damage.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/text.h"

#define TEXT_ROWS_DEFAULT 25

struct report_kind {
	const char *name;
	int (*run)(const struct report_request *request, struct error *err);
	bool writes_notes;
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
};

/* A request, and all that it points to. */
struct job {
	bool expects_damage;
	struct report_request request;
	struct trace_file *file;
	struct symbolizer *symbolizer;
	struct explanation why;
	struct sentences notes;
	struct buffer out;
	struct json json;
};

static void job_deinit(struct job *job)
{
	explanation_deinit(&job->why);
	symbolizer_freep(&job->symbolizer);
	model_free(job->request.model);
	trace_file_freep(&job->file);
	sentences_deinit(&job->notes);
	buffer_deinit(&job->out);
}

static int parse_options(const struct invocation *call, struct report_request *request,
			 struct error *err)
{
	const char *by = invocation_option(call, "by"), *top = invocation_option(call, "top");
	const char *threads = invocation_option(call, "threads");
	uint64_t n_rows = call->json ? 0 : TEXT_ROWS_DEFAULT, n_threads = 0;

	if (by)
		request->by = text_equal(by, "thread")	  ? BY_THREAD
			      : text_equal(by, "process") ? BY_PROCESS
			      : text_equal(by, "unit")	  ? BY_UNIT
							  : BY_DEFAULT;
	if (by && request->by == BY_DEFAULT)
		return error_say(err, USAGE_ERROR, "--by takes thread, process or unit, not '%s'",
				 by);
	if (top && !text_to_uint(top, UINT32_MAX, &n_rows))
		return error_say(err, USAGE_ERROR, "--top takes a number of rows, not '%s'", top);
	if (threads && (!text_to_uint(threads, POOL_THREADS_MAX, &n_threads) || n_threads == 0))
		return error_say(err, USAGE_ERROR, "-j takes a number from 1 to %d, not '%s'",
				 POOL_THREADS_MAX, threads);
	request->max_rows = n_rows ?: SIZE_MAX;
	request->n_threads = (unsigned)n_threads;
	return 0;
}

/* The file is the last operand. A second try does not repeat the warnings of the first. */
static int job_open_file(struct job *job, const struct invocation *call, struct error *err)
{
	struct invocation with_file = *call;
	with_file.operands += call->n_operands - 1;
	if (!job->expects_damage)
		return scope_open_file(&with_file, &job->file, err);
	return trace_file_open_machine(with_file.operands[0], invocation_option(call, "machine"),
				       &job->file, err);
}

static int job_start(struct job *job, const struct invocation *call, struct error *err)
{
	struct report_request *request = &job->request;
	job->json.out = &job->out;
	*request = (struct report_request){
		.call = call,
		.notes = &job->notes,
		.out = &job->out,
		.json = call->json ? &job->json : NULL,
	};

	int r = parse_options(call, request, err);
	if (r >= 0)
		r = job_open_file(job, call, err);
	if (r >= 0)
		r = scope_init(&request->scope, call, job->file, err);
	if (r >= 0 && job->expects_damage &&
	    (r = damage_to_gaps(job->file, request->n_threads, err)) > 0)
		sentences_add(&job->notes, "%d of the file's chunks %s damaged.", r,
			      r == 1 ? "is" : "are");
	if (r >= 0)
		r = model_new(job->file, request->n_threads, &request->model, err);
	request->file = job->file;
	if (r >= 0 && request->json)
		json_object(request->json, NULL);
	return r;
}

static void put_notes(struct job *job)
{
	request_note_limits(&job->request);
	if (job->request.json) {
		sentences_put_json(&job->notes, &job->json, "notes");
	} else if (job->notes.n_items) {
		buffer_put_text(&job->out, job->out.size ? "\n" : "");
		sentences_put_text(&job->notes, "", &job->out);
	}
}

static int job_print(struct job *job, struct error *err)
{
	if (job->request.json) {
		json_object_end(&job->json);
		json_end_line(&job->json);
	}
	return job->out.failed ? error_no_memory(err) : command_print(&job->out, err);
}

/* Explains the stall, and writes the page if one is asked for. 1 if that took stdout. */
static int job_explain(struct job *job, struct error *err)
{
	const struct invocation *call = job->request.call;
	const char *path = invocation_option(call, "html");
	int r = symbolizer_new(call, job->file, &job->symbolizer, err);
	if (r >= 0)
		r = explanation_make(&job->why, &job->request, job->symbolizer, err);
	if (r >= 0 && path)
		r = page_write(&job->request, &job->why, job->symbolizer, path, err);
	return r < 0 ? r : path && text_equal(path, "-");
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
				 "irq, io, syscalls, memory and spans",
				 name);
	*ret = call->n_operands == 2 ? named : &report_kinds[0];
	return 0;
}

static int try_report(const struct invocation *call, bool expects_damage, struct error *err)
{
	_cleanup_(job_deinit) struct job job = { .expects_damage = expects_damage };
	const struct report_kind *kind = NULL;
	int r = find_kind(call, &kind, err);
	if (r >= 0)
		r = job_start(&job, call, err);
	if (r >= 0 && invocation_option(call, "html"))
		r = job_explain(&job, err);
	if (r != 0)
		return MIN(r, 0);

	if (call->json && !kind->writes_notes) {
		json_uint(&job.json, "start_ns", job.request.scope.range.from_ns);
		json_uint(&job.json, "end_ns", request_last_ns(&job.request));
		json_uint(&job.json, "gap_ns",
			  gaps_total_ns(&job.request.model->gaps, job.request.scope.range));
	}
	r = kind->run(&job.request, err);
	if (r < 0)
		return r;
	if (!kind->writes_notes)
		put_notes(&job);
	return job_print(&job, err);
}

static int try_why(const struct invocation *call, bool expects_damage, struct error *err)
{
	_cleanup_(job_deinit) struct job job = { .expects_damage = expects_damage };
	int r = job_start(&job, call, err);
	if (r >= 0)
		r = job_explain(&job, err);
	if (r != 0)
		return MIN(r, 0);

	if (call->json)
		explanation_put_json(&job.why, &job.json);
	else
		explanation_put_text(&job.why, job.file, &job.out);
	put_notes(&job);
	return job_print(&job, err);
}

/* Gaps must be known beforehand, so meeting a damaged chunk means starting again. */
static bool may_retry(const struct invocation *call, int result)
{
	return result == -EBADMSG && !text_equal(call->operands[call->n_operands - 1], "-");
}

static int run_report(const struct invocation *call, struct error *err)
{
	int r = try_report(call, false, err);
	return may_retry(call, r) ? try_report(call, true, err) : r;
}

static int run_why(const struct invocation *call, struct error *err)
{
	int r = try_why(call, false, err);
	return may_retry(call, r) ? try_why(call, true, err) : r;
}

/* clang-format off */
#define SHARED_OPTION_ROWS \
	{ "threads", 'j', "THREADS", "Decode with this many threads; by default one a CPU, up to 8" }, \
	{ "html", 0, "FILE", "Also write a self-contained page, with a timeline and graphs" }
/* clang-format on */

static const struct option_row report_options[] = {
	{ "by", 0, "GROUP", "Add up by thread, process or unit" },
	{ "top", 0, "N", "Show N rows a table, or all with 0; by default 25, and all with --json" },
	SHARED_OPTION_ROWS,
	{ 0 },
};

static const struct option_row why_options[] = {
	{ "at", 0, "WHEN", "Explain the worst stall at this time" },
	{ "span", 0, "ID", "Explain the span with this id, or the slowest with this name" },
	SHARED_OPTION_ROWS,
	{ 0 },
};

const struct command command_report = {
	.name = "report",
	.operands = "[REPORT] FILE",
	.help = "Sum up a trace",
	.details = "REPORT is one of:\n"
		   "  summary   What was recorded, lost and found; the default\n"
		   "  sched     Time on a CPU and waiting for one, and the worst waits\n"
		   "  profile   Stack samples by function\n"
		   "  offcpu    The stacks of long waits\n"
		   "  irq       Time in interrupt handlers and softirqs\n"
		   "  io        Block requests' latency by device\n"
		   "  syscalls  Time and errors by system call\n"
		   "  memory    Resident memory over time, reclaim and OOM kills\n"
		   "  spans     Applications' spans, and where the slowest spent their time\n",
	.min_operands = 1,
	.max_operands = 2,
	.options = { report_options, range_options, scope_options, symbol_options,
		     machine_options },
	.run = run_report,
};

const struct command command_why = {
	.name = "why",
	.operands = "FILE",
	.help = "Explain a stall: who held the CPU, or what the thread was blocked on",
	.details = "By default, the stall that fired the trace's rule, or else the worst one.\n"
		   "Interruptible sleeps, such as waits for a lock, count as stalls only for the\n"
		   "threads that --tid, --pid, --comm or --unit name.\n",
	.min_operands = 1,
	.max_operands = 1,
	.options = { why_options, range_options, scope_options, symbol_options, machine_options },
	.run = run_why,
};
