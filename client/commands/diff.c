/* tracectl diff: what changed between two traces, or two ranges. */
#include "client/base/scope_search.h"
#include "client/commands/history.h"
#include "client/commands/remote.h"
#include "client/diff/changes.h"
#include "client/html/page.h"
#include "client/html/trace_block.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define TEXT_ROWS_DEFAULT 25

static void request_deinit(struct diff_request *request)
{
	array_foreach(side, request->sides)
		trace_file_free(side->file);
}

/* Cuts FILE@WHEN..WHEN apart, in place, into options. Gives how many: either time may be empty. */
static size_t take_range(char *name, struct given_option ret[static 2])
{
	char *at = strrchr(name, '@'), *dots = at ? strstr(at, "..") : NULL;
	if (!dots || access(name, F_OK) == 0)
		return 0;
	*at = *dots = '\0';
	const char *times[] = { at + 1, dots + 2 };
	size_t n = 0;
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		if (*times[i])
			ret[n++] = (struct given_option){ &range_options[i], times[i] };
	return n;
}

static int open_side(const struct invocation *call, const char *operand, struct diff_side *side,
		     struct error *err)
{
	_cleanup_free_ char *name = strdup(operand);
	_cleanup_free_ struct given_option *options = calloc(call->n_options + 2, sizeof(*options));
	if (!name || !options)
		return error_no_memory(err);
	struct invocation own = *call;
	own.options = memcpy(options, call->options, call->n_options * sizeof(*options));
	own.n_options += take_range(name, options + call->n_options);

	int r = history_open_named(call, name, &side->file, err);
	if (r < 0)
		return r;
	if (side->file->n_machines > 1 && !invocation_option(call, "machine"))
		log_warning("%s holds %zu machines, and this is %s; --machine chooses another",
			    name, side->file->n_machines, side->file->header->host->hostname);
	r = scope_init(&side->scope, &own, side->file, err);
	if (r < 0)
		return error_prefix(err, r, "%s", operand);
	_cleanup_buffer_ struct buffer miss = { 0 };
	if (scope_tell_if_empty(&side->scope, side->file, &miss))
		log_warning("%s: %s", name, buffer_text(&miss));
	return 0;
}

/* The changes, and behind them each side as `why` would show it. */
static int compare_with_page(const struct diff_request *request, struct buffer *out,
			     struct error *err)
{
	static const char *const names[N_SIDES] = { "good", "bad" };
	_cleanup_buffer_ struct buffer data = { 0 };
	struct json json = page_block_begin(&data, "diff");
	int r = changes_put(request, out, &json, err);
	page_block_end(&json);
	for (size_t i = 0; i < N_SIDES && r >= 0; i++)
		r = trace_block_put_file(request->call, request->sides[i].file,
					 &request->sides[i].scope, names[i], &data, err);
	return r < 0 ? r : page_write(request->call, &data, err);
}

static int run_diff(const struct invocation *call, struct error *err)
{
	if (call->host)
		return page_check_call(call, err) ?: remote_run(call, err);

	_cleanup_(request_deinit) struct diff_request request = { call, .by = BY_UNIT };
	const char *top = invocation_option(call, "top");
	uint64_t n_rows = call->json ? 0 : TEXT_ROWS_DEFAULT;
	if (top && !text_to_uint(top, UINT32_MAX, &n_rows))
		return error_say(err, USAGE_ERROR, "--top takes a number of rows, not '%s'", top);
	request.max_rows = n_rows ?: SIZE_MAX;

	_cleanup_buffer_ struct buffer out = { 0 };
	int r = scope_parse_by(call, &request.by, err);
	for (size_t i = 0; i < N_SIDES && r >= 0; i++)
		r = open_side(call, call->operands[i], &request.sides[i], err);
	if (r >= 0)
		r = invocation_option(call, "html") ? compare_with_page(&request, &out, err)
						    : changes_put(&request, &out, NULL, err);
	return r < 0 || page_is_only_output(call) ? r : command_print(&out, err);
}

static const struct option_row diff_options[] = {
	{ "by", 0, "GROUP", "Add up by thread, process, unit (the default), container or pod" },
	{ "top", 0, "N", "Show N changes, or all with 0; by default 25, and all with --json" },
	HTML_OPTION_ROW,
	{ 0 },
};

const struct command command_diff = {
	.name = "diff",
	.operands = "GOOD BAD",
	.help = "Say what changed between two traces, or two ranges",
	.details = "Each is a FILE or a saved trace's ID, or a range of one, FILE@WHEN..WHEN. It\n"
		   "compares the time running, waiting for a CPU and asleep under each mechanism,\n"
		   "as rates, the largest change first.\n\n"
		   "  tracectl diff monday.pftrace tuesday.pftrace\n"
		   "  tracectl diff t.pftrace@..03:02:00 t.pftrace@03:02:10..03:02:13\n",
	.min_operands = N_SIDES,
	.max_operands = N_SIDES,
	.takes_host = true,
	.options = { diff_options, range_options, scope_options, symbol_options, machine_options },
	.run = run_diff,
};
