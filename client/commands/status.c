/* tracectl status: what is being recorded, how fast, and how far back the history reaches. */
#include "client/base/table.h"
#include "client/base/user_name.h"
#include "client/commands/connection.h"
#include "client/commands/remote.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"

static const Tracedd__Totals *totals_of(const Tracedd__SessionStatus *session)
{
	static const Tracedd__Totals nothing = TRACEDD__TOTALS__INIT;
	return session->totals ? session->totals : &nothing;
}

static void put_session_json(struct json *json, const Tracedd__SessionStatus *session)
{
	_cleanup_buffer_ struct buffer options = { 0 };
	if (session->spec)
		session_spec_describe(session->spec, &options);

	const Tracedd__Totals *totals = totals_of(session);
	json_object(json, NULL);
	json_string(json, "name", session->name);
	json_string(json, "kind", session->kind);
	json_uint(json, "owner_uid", session->owner_uid);
	json_bool(json, "configured", session->configured);
	json_bool(json, "paused", session->paused);
	json_string(json, "options", buffer_text(&options));
	json_uint(json, "events", totals->events);
	json_uint(json, "samples", totals->samples);
	json_uint(json, "lost", totals->lost);
	json_uint(json, "gaps", totals->gaps);
	json_uint(json, "bytes", totals->bytes);
	json_uint(json, "duration_ns", totals->duration_ns);
	json_uint(json, "history_ns", session->history_ns);
	json_uint(json, "events_per_second", session->events_per_second);
	json_uint(json, "ring_used_bytes", session->ring_used_bytes);
	json_uint(json, "ring_bytes", session->ring_bytes);
	json_uint(json, "buffer_per_cpu_bytes", session->buffer_per_cpu_bytes);
	json_string(json, "sched_source", session->sched_source);
	json_string(json, "marker_path", session->marker_path);

	json_array(json, "notes");
	for (size_t i = 0; i < session->n_notes; i++)
		json_string(json, NULL, session->notes[i]);
	json_array_end(json);

	json_object(json, "counters");
	for (size_t i = 0; i < session->n_counters; i++)
		json_uint(json, session->counters[i]->name, session->counters[i]->value);
	json_object_end(json);
	json_object_end(json);
}

static void put_json(struct buffer *out, const Tracedd__Status *status)
{
	struct json json = { .out = out };
	json_object(&json, NULL);
	json_string(&json, "version", status->version);
	json_int(&json, "pid", status->pid);
	json_string(&json, "drain", status->drain);
	json_uint(&json, "drain_threads", status->drain_threads);
	json_uint(&json, "memory_used_bytes", status->memory_used_bytes);
	json_uint(&json, "memory_budget_bytes", status->memory_budget_bytes);
	json_array(&json, "sessions");
	for (size_t i = 0; i < status->n_sessions; i++)
		put_session_json(&json, status->sessions[i]);
	json_array_end(&json);
	json_object_end(&json);
	json_end_line(&json);
}

static void put_row(struct table *table, const Tracedd__SessionStatus *session)
{
	char text[80];
	table_text(table, session->name);
	snprintf(text, sizeof(text), "%s%s", session->kind, session->paused ? ", paused" : "");
	table_text(table, text);

	const char *owner = session->configured ? "(config)" : user_name(session->owner_uid);
	snprintf(text, sizeof(text), "%u", session->owner_uid);
	table_text(table, owner ?: text);

	table_count(table, totals_of(session)->events);
	table_count(table, session->events_per_second);
	table_count(table, totals_of(session)->lost);
	table_time(table, session->history_ns);
	snprintf(text, sizeof(text), "%s of %s", format_size(session->ring_used_bytes).text,
		 format_size(session->ring_bytes).text);
	table_text(table, text_equal(session->kind, "stream") ? NULL : text);
}

static void put_line(struct buffer *out, const char *label, const char *text)
{
	if (!*text)
		return;
	buffer_printf(out, "  %-9s", label);
	text_put_escaped(out, text, strlen(text));
	buffer_put_text(out, "\n");
}

static void put_details(struct buffer *out, const Tracedd__SessionStatus *session)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	buffer_printf(out, "\n%s\n", session->name);
	if (session->spec)
		session_spec_describe(session->spec, &text);
	put_line(out, "options", buffer_text(&text));

	buffer_clear(&text);
	buffer_printf(&text, "%s a CPU", format_size(session->buffer_per_cpu_bytes).text);
	put_line(out, "buffer", buffer_text(&text));
	put_line(out, "sched", session->sched_source);
	put_line(out, "markers", session->marker_path);

	const Tracedd__Totals *totals = totals_of(session);
	buffer_clear(&text);
	buffer_printf(&text, "gaps %s", format_count(totals->gaps).text);
	if (totals->samples)
		buffer_printf(&text, ", samples %s", format_count(totals->samples).text);
	for (size_t i = 0; i < session->n_counters; i++)
		if (session->counters[i]->value)
			buffer_printf(&text, ", %s %s", session->counters[i]->name,
				      format_count(session->counters[i]->value).text);
	put_line(out, "counts", buffer_text(&text));

	for (size_t i = 0; i < session->n_notes; i++)
		put_line(out, "note", session->notes[i]);
}

static void put_text(struct buffer *out, const Tracedd__Status *status)
{
	static const struct column columns[] = {
		{ "SESSION", .left = true },
		{ "KIND", .left = true },
		{ "OWNER", .left = true },
		{ "EVENTS" },
		{ "EVENTS/S" },
		{ "LOST" },
		{ "HISTORY" },
		{ "RING" },
	};
	buffer_printf(out, "tracedd %s, pid %d, draining with %s, using %s of its %s budget\n\n",
		      status->version, status->pid, status->drain,
		      format_size(status->memory_used_bytes).text,
		      format_size(status->memory_budget_bytes).text);
	if (status->n_sessions == 0) {
		buffer_put_text(out,
				"No session is running. Start one with: tracectl start NAME\n");
		return;
	}

	struct table table;
	table_begin(&table, columns, ARRAY_SIZE(columns), NULL, NULL, out);
	for (size_t i = 0; i < status->n_sessions; i++)
		put_row(&table, status->sessions[i]);
	table_end(&table);
	for (size_t i = 0; i < status->n_sessions; i++)
		put_details(out, status->sessions[i]);
}

static int run_status(const struct invocation *call, struct error *err)
{
	if (call->host)
		return remote_run(call, err);

	Tracedd__NameRequest name = TRACEDD__NAME_REQUEST__INIT;
	name.name = call->n_operands ? call->operands[0] : "";
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_STATUS;
	request.status = &name;

	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_STATUS, &response, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer out = { 0 };
	(call->json ? put_json : put_text)(&out, response->status);
	return command_print(&out, err);
}

const struct command command_status = {
	.name = "status",
	.operands = "[NAME]",
	.help = "Show the sessions, their rates and how far back they reach",
	.max_operands = 1,
	.takes_host = true,
	.run = run_status,
};
