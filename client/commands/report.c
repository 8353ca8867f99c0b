/* `tracectl report` and `tracectl why`. */
#include "client/base/pool.h"
#include "client/base/scope_search.h"
#include "client/commands/logged_answer.h"
#include "client/commands/remote.h"
#include "client/explain/explanation.h"
#include "client/html/page.h"
#include "client/html/trace_block.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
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
		r = trace_block_put(request, &pass->why, "trace", &pass->page, err);
	if (r < 0 || page_is_only_output(request->call))
		return r;

	if (request->json)
		json_object(request->json, NULL);
	if (request->json && request->file->n_machines > 1)
		json_string(request->json, "host", request->file->header->host->hostname);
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

/* What was made of one machine. */
struct answer {
	struct buffer out, page;
	const char *host;
	uint32_t machine;
	uint64_t stall_ns;
	bool has_kill, is_firm;
};

struct answers {
	struct answer items[TRACE_MACHINES_MAX];
	size_t n_items;
};

static void answers_deinit(struct answers *answers)
{
	array_foreach(answer, answers->items) {
		buffer_deinit(&answer->out);
		buffer_deinit(&answer->page);
	}
}

static int analyse_machine(struct report_request request, const struct report_kind *kind,
			   struct trace_file *file, struct answer *ret, struct error *err)
{
	_cleanup_(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	int r = scope_init(&request.scope, request.call, file, err);
	if (r >= 0)
		r = symbolizer_new(request.call, file, &symbolizer, err);
	if (r < 0)
		return r;
	/* `why` says it as its answer. */
	if (kind)
		scope_warn_if_empty(&request.scope, file);
	request.file = file;
	request.symbolizer = symbolizer;

	/* Gaps must be known beforehand, so a pass that meets a damaged chunk does not count. */
	for (;;) {
		_cleanup_(pass_deinit) struct pass pass = { request };
		r = pass_run(&pass, kind, err);
		if (trace_file_apply_damage(file))
			continue;
		if (r < 0)
			return r;
		if (pass.out.failed || pass.page.failed)
			return error_no_memory(err);
		*ret = (struct answer){ pass.out, pass.page };
		ret->stall_ns = pass.why.verdict ? range_ns(pass.why.stall.range) : 0;
		ret->has_kill = pass.why.n_kills > 0;
		ret->is_firm = ret->has_kill || (pass.why.verdict && !pass.why.stall.is_doubtful);
		pass.out = pass.page = (struct buffer){ 0 };
		return 0;
	}
}

/* A machine that lacks the time or the span asked for is left out, unless they all do. */
static int analyse_machines(const struct report_request *request, const struct report_kind *kind,
			    struct trace_file *file, struct answers *answers, struct error *err)
{
	size_t n_machines = invocation_option(request->call, "machine") ? 1 : file->n_machines;
	int r = 0;
	for (uint32_t i = 0; i < n_machines && (r >= 0 || r == -ERANGE || r == -ENOENT); i++) {
		_cleanup_(trace_file_freep) struct trace_file *other = NULL;
		struct answer *answer = &answers->items[answers->n_items];
		r = i ? trace_file_open_sibling(file, i, &other, err) : 0;
		if (r >= 0)
			r = analyse_machine(*request, kind, other ?: file, answer, err);
		answer->host = (i ? file->machines[i] : file->header)->host->hostname;
		answer->machine = i;
		answers->n_items += r >= 0;
	}
	return answers->n_items && (r == -ERANGE || r == -ENOENT) ? 0 : r;
}

/* The keys at the top are those of the chief answer, and "machines" has every answer whole. */
static void join_json(const struct answers *answers, const struct answer *chief, struct buffer *out)
{
	buffer_put(out, chief->out.data, chief->out.size - strlen("}\n"));
	for (size_t i = 0; i < answers->n_items; i++) {
		buffer_put_text(out, i ? "," : ",\"machines\":[");
		buffer_put(out, answers->items[i].out.data, answers->items[i].out.size - 1);
	}
	buffer_put_text(out, "]}\n");
}

static void put_under_host(const struct answer *answer, struct buffer *out)
{
	buffer_put_text(out, out->size ? "\n== " : "== ");
	text_put_escaped(out, answer->host, strlen(answer->host));
	buffer_printf(out, " (--machine %u) ==\n\n", answer->machine);
	buffer_put(out, answer->out.data, answer->out.size);
}

/* What may have been idleness comes last, however long it is. */
static bool is_worse_than(const struct answer *a, const struct answer *b)
{
	return a->is_firm != b->is_firm ? a->is_firm : a->stall_ns > b->stall_ns;
}

static int answers_write(struct answers *answers, const struct invocation *call, bool is_why,
			 bool has_machines, struct error *err)
{
	struct answer *chief = answers->items, *end = answers->items + answers->n_items;
	for (struct answer *answer = chief; is_why && answer < end; answer++)
		if (is_worse_than(answer, chief))
			chief = answer;

	const char *path = invocation_option(call, "html");
	if (path && answers->n_items > 1)
		log_warning("the page shows %s; --machine chooses another", chief->host);
	int r = path ? page_write(call, &chief->page, err) : 0;
	if (r < 0 || !has_machines || chief->out.size == 0)
		return r < 0 ? r : command_print(&chief->out, err);

	_cleanup_buffer_ struct buffer out = { 0 };
	if (call->json) {
		join_json(answers, chief, &out);
		return command_print(&out, err);
	}
	put_under_host(chief, &out);
	for (const struct answer *answer = answers->items; answer < end; answer++)
		if (answer != chief)
			put_under_host(answer, &out);
	return command_print(&out, err);
}

/*
 * A ring begins anew at a reboot, and what led to that is the likelier question. So `why` asks the
 * trace from before too, and the worse stall is the answer. Returns whether that was the earlier.
 */
static bool prefer_earlier(struct report_request request, const struct invocation *call,
			   const struct history *ring, struct answer *answer)
{
	_cleanup_(history_deinit) struct history history = { .shift_ns = ring->shift_ns,
							     .wants_earlier = true };
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	struct answer earlier = { 0 };
	struct error err;
	request.call = &history.call;
	if (history_open(&history, call, &file, &err) < 0 ||
	    analyse_machine(request, NULL, file, &earlier, &err) < 0)
		return false;

	const char *id = buffer_text(&history.earlier_id);
	bool is_worse = is_worse_than(&earlier, answer);
	struct answer *lesser = is_worse ? answer : &earlier;
	const char *what = lesser->has_kill   ? "an OOM kill"
			   : lesser->stall_ns ? "a lesser stall"
					      : NULL;
	if (is_worse)
		log_info("Reading the saved trace %s, from before the session began.", id);
	if (is_worse && what)
		log_info(
			"The ring has %s, which --from %s shows.", what,
			format_rfc3339(trace_file_realtime_ns(file, file->end_ns) + NS_PER_S).text);
	else if (what)
		log_info("The saved trace %s has %s, from before the session began.", id, what);

	buffer_deinit(&lesser->out);
	buffer_deinit(&lesser->page);
	if (is_worse)
		*answer = earlier;
	return is_worse;
}

/* `name` is a file or a saved trace's id, or NULL to look in the daemon's history. */
static int analyse(const struct invocation *call, const struct report_kind *kind, const char *name,
		   struct error *err)
{
	const char *html = invocation_option(call, "html");
	if (call->host)
		return page_check_call(call, err) ?: remote_run(call, err);

	_cleanup_(history_deinit) struct history history = { 0 };
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	struct report_request request = { .call = name ? call : &history.call };
	int r = parse_options(call, &request, err);
	if (r < 0)
		return r;
	bool may_use_log = !name && !kind && !html && !invocation_option(call, "span");
	do {
		r = name ? history_open_named(call, name, &file, err)
			 : history_open(&history, call, &file, err);
		if (r == -ERANGE && may_use_log && (r = logged_answer_print(&history, err)) >= 0)
			return r;
	} while (r == -ERANGE && !name && history_try_other_clock(&history, call));

	_cleanup_(answers_deinit) struct answers answers = { 0 };
	if (r >= 0)
		r = analyse_machines(&request, kind, file, &answers, err);
	bool asks_earlier = history.earlier_id.size && (r >= 0 || r == -ENOENT);
	if (asks_earlier && kind)
		log_info("The saved trace %s has the time before the session began.",
			 buffer_text(&history.earlier_id));
	else if (asks_earlier && prefer_earlier(request, call, &history, answers.items)) {
		answers.n_items = 1;
		r = 0;
	}
	if (r < 0)
		return r;
	bool has_machines = file->n_machines > 1 && !invocation_option(call, "machine");
	return answers_write(&answers, call, !kind, has_machines, err);
}

static int run_report(const struct invocation *call, struct error *err)
{
	const char *first = call->n_operands ? call->operands[0] : NULL;
	const struct report_kind *named = NULL;
	array_foreach(kind, report_kinds)
		if (first && text_equal(kind->name, first))
			named = kind;

	if (call->n_operands == 2 && !named)
		return error_say(err, USAGE_ERROR,
				 "'%s' is not a report; there are summary, sched, profile, offcpu, "
				 "irq, io, syscalls, memory, spans and evidence",
				 first);
	if (call->n_operands == 2)
		return analyse(call, named, call->operands[1], err);
	/* One word is a file if there is such a file. */
	if (named && access(first, F_OK) < 0)
		return analyse(call, named, NULL, err);
	return analyse(call, &report_kinds[0], first, err);
}

static int run_why(const struct invocation *call, struct error *err)
{
	return analyse(call, NULL, call->n_operands ? call->operands[0] : NULL, err);
}

/* clang-format off */
#define SHARED_OPTION_ROWS \
	{ "threads", 'j', "THREADS", "Decode with this many threads; by default one a CPU, up to 8" }, \
	HTML_OPTION_ROW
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
	.operands = "[REPORT] [FILE|ID]",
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
		"  evidence  Throttling, limits, disks and rare incidents, from --preset stalls\n\n"
		"ID is a saved trace, as 'tracectl list' shows it. Without FILE or ID, it reads\n"
		"this host's ring, or for an earlier time its saved traces.\n",
	.takes_host = true,
	.max_operands = 2,
	.options = { report_options, range_options, scope_options, symbol_options,
		     machine_options },
	.run = run_report,
};

const struct command command_why = {
	.name = "why",
	.operands = "[FILE|ID]",
	.help = "Explain a stall: its mechanism, its culprit, and what to change",
	.details =
		"By default, the stall that fired the trace's rule, or else the worst one.\n"
		"A stall is a stretch in which a thread had work, and got far less done than it\n"
		"usually does. Threads that are merely idle are never the answer.\n\n"
		"ID is a saved trace, as 'tracectl list' shows it. Without FILE or ID, it looks\n"
		"for that time in this host's ring, then in its saved traces, then in its log.\n\n"
		"  tracectl why --unit api --at 03:02\n",
	.takes_host = true,
	.max_operands = 1,
	.options = { why_options, range_options, scope_options, symbol_options, machine_options },
	.run = run_why,
};
