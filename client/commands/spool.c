/* tracectl list and fetch: the traces that the daemon has saved. */
#include "client/base/scope.h"
#include "client/base/table.h"
#include "client/base/when.h"
#include "client/commands/connection.h"
#include "client/commands/daemon_files.h"
#include "client/commands/firings.h"
#include "client/commands/host_clock.h"
#include "client/commands/remote.h"
#include "client/commands/saved_trace.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

static void put_json(struct buffer *out, const Tracedd__SavedList *list)
{
	struct json json = { .out = out };
	json_object(&json, NULL);
	json_array(&json, "traces");
	for (size_t i = 0; i < list->n_traces; i++) {
		const Tracedd__Saved *saved = list->traces[i];
		json_object(&json, NULL);
		json_string(&json, "id", saved->id);
		json_string(&json, "session", saved->session);
		json_string(&json, "path", saved->path);
		json_uint(&json, "bytes", saved->bytes);
		json_string(&json, "start", format_rfc3339(saved->start_realtime_ns).text);
		json_string(&json, "end", format_rfc3339(saved->end_realtime_ns).text);
		json_uint(&json, "start_realtime_ns", saved->start_realtime_ns);
		json_uint(&json, "end_realtime_ns", saved->end_realtime_ns);
		json_string(&json, "reason", saved->reason);
		firings_put_json(&json, saved->firings, saved->n_firings);
		json_object_end(&json);
	}
	json_array_end(&json);
	json_object_end(&json);
	json_end_line(&json);
}

static void put_cause(struct table *table, const Tracedd__Saved *saved)
{
	if (saved->n_firings == 0) {
		table_text(table, saved->reason);
		table_none(table);
		return;
	}

	const Tracedd__Firing *first = saved->firings[0];
	_cleanup_buffer_ struct buffer text = { 0 };
	buffer_put_text(&text, first->rule);
	if (saved->n_firings > 1)
		buffer_printf(&text, " and %zu more", saved->n_firings - 1);
	table_text(table, buffer_text(&text));

	buffer_clear(&text);
	if (first->victim_tid)
		buffer_printf(&text, "%s (tid %d)", first->victim_comm, first->victim_tid);
	if (*firing_owner(first))
		buffer_printf(&text, "%s%s", text.size ? " in " : "", firing_owner(first));
	if (*first->detail)
		buffer_printf(&text, "%s%s", text.size ? ": " : "", first->detail);
	table_text(table, text.size ? buffer_text(&text) : NULL);
}

static void put_text(struct buffer *out, const Tracedd__SavedList *list)
{
	static const struct column columns[] = {
		{ "ID", .left = true },	   { "START", .left = true },  { "LENGTH" }, { "SIZE" },
		{ "CAUSE", .left = true }, { "VICTIM", .left = true },
	};
	if (list->n_traces == 0) {
		fputs("No trace has been saved.\n", stderr);
		return;
	}

	struct table table;
	table_begin(&table, columns, ARRAY_SIZE(columns), NULL, NULL, out);
	for (size_t i = 0; i < list->n_traces; i++) {
		const Tracedd__Saved *saved = list->traces[i];
		table_text(&table, saved->id);
		table_text(&table, format_moment(saved->start_realtime_ns).text);
		table_time(&table, saved_duration_ns(saved));
		table_size(&table, saved->bytes);
		put_cause(&table, saved);
	}
	table_end(&table);
}

static int run_list(const struct invocation *call, struct error *err)
{
	if (call->host)
		return remote_run(call, err);

	Tracedd__NameRequest name = TRACEDD__NAME_REQUEST__INIT;
	name.name = call->n_operands ? call->operands[0] : "";
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_LIST;
	request.list = &name;

	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_LIST, &response, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer out = { 0 };
	(call->json ? put_json : put_text)(&out, response->list);
	return command_print(&out, err);
}

const struct command command_list = {
	.name = "list",
	.operands = "[NAME]",
	.help = "List the saved traces: their time, rule, victim and cause",
	.max_operands = 1,
	.takes_host = true,
	.run = run_list,
};

static int run_fetch(const struct invocation *call, struct error *err)
{
	if (call->host)
		return remote_save(call, err);

	_cleanup_(output_file_deinit) struct output_file file = { .fd = -1 };
	int r = saved_trace_open(&file, call, err);
	if (r < 0)
		return r;
	_cleanup_close_ int source = daemon_open_saved(call, call->operands[0], err);
	if (source < 0)
		return source;

	for (uint64_t n_bytes = 0;;) {
		uint8_t bytes[64 * KIB];
		ssize_t n = TEMP_FAILURE_RETRY(read(source, bytes, sizeof(bytes)));
		if (n < 0)
			return error_set(err, -errno, "reading %s", call->operands[0]);
		if (n == 0)
			return saved_trace_sum_up_copy(call, &file, n_bytes, err);

		r = fd_write_all(file.fd, bytes, (size_t)n);
		if (r < 0)
			return error_say(err, -EIO, "writing the trace: %s", strerror(-r));
		n_bytes += (uint64_t)n;
	}
}

const struct command command_fetch = {
	.name = "fetch",
	.operands = "ID",
	.help = "Copy a saved trace out of the spool",
	.details = "'tracectl list' shows the IDs.",
	.min_operands = 1,
	.max_operands = 1,
	.takes_host = true,
	.options = { output_options },
	.run = run_fetch,
};
