/* tracectl start, stop, snapshot and trigger: the commands that act on a named session. */
#include <signal.h>

#include "client/base/when.h"
#include "client/commands/generated_names.h"
#include "client/commands/host_clock.h"
#include "client/commands/remote.h"
#include "client/commands/saved_trace.h"
#include "client/commands/selection.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* The result of a command that only has to say that it did something to a session. */
static int print_outcome(const struct invocation *call, const char *key, bool value,
			 const char *sentence, struct error *err)
{
	_cleanup_buffer_ struct buffer out = { 0 };
	if (call->json) {
		struct json json = { .out = &out };
		json_object(&json, NULL);
		json_string(&json, "name", call->operands[0]);
		json_bool(&json, key, value);
		json_object_end(&json);
		json_end_line(&json);
	} else if (value) {
		buffer_printf(&out, "%s %s.\n", sentence, call->operands[0]);
	}
	return command_print(&out, err);
}

static int print_started(const struct invocation *call, const Tracedd__Started *started,
			 struct error *err)
{
	_cleanup_buffer_ struct buffer out = { 0 };
	if (call->json) {
		struct json json = { .out = &out };
		json_object(&json, NULL);
		json_string(&json, "name", started->name);
		json_string(&json, "marker_path", started->marker_path);
		json_object_end(&json);
		json_end_line(&json);
	} else {
		buffer_printf(&out, "Started %s. Save what it has with: tracectl snapshot %s\n",
			      started->name, started->name);
	}
	return command_print(&out, err);
}

static int run_start(const struct invocation *call, struct error *err)
{
	_cleanup_(selection_deinit) struct selection selection = { 0 };
	int r = selection_init(&selection, call, call->operands[0], err);
	if (r < 0)
		return r;

	Tracedd__StartRequest start = TRACEDD__START_REQUEST__INIT;
	start.spec = selection.spec;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_START;
	request.start = &start;

	_cleanup_(connection_deinit) struct connection connection = { .fd = -1 };
	_cleanup_message_ Tracedd__Response *response = NULL;
	r = connection_open(&connection, call, NEED_RUNNING_DAEMON, err);
	if (r >= 0)
		r = connection_call(&connection, &request, selection.binaries.fds,
				    selection.binaries.n_fds, TRACEDD__RESPONSE__RESULT_STARTED,
				    &response, err);
	return r < 0 ? r : print_started(call, response->started, err);
}

const struct command command_start = {
	.name = "start",
	.operands = "NAME",
	.help = "Start a session that outlives this command",
	.details = "The session keeps its recent past in a ring, or with --rotate-size or\n"
		   "--rotate-time in files in the spool.\n\n"
		   "  tracectl start api --unit api.service --ring 32M --trigger runq:50ms\n"
		   "  tracectl start disk --preset io --rotate-time 5min --keep-size 1G",
	.min_operands = 1,
	.max_operands = 1,
	.options = { keep_options, select_options },
	.run = run_start,
};

static int finish_file(const struct invocation *call, struct output_file *file,
		       Tracedd__Finished *finished, struct error *err)
{
	int r = output_file_commit(file, err);
	if (r < 0)
		return r;
	generated_names_write(call, NULL, file, finished);
	saved_trace_warn_of_loss(finished->totals);
	return saved_trace_sum_up(call, file, finished, err);
}

static int stop_into_file(const struct invocation *call, Tracedd__Request *request,
			  struct error *err)
{
	_cleanup_(output_file_deinit) struct output_file file = { .fd = -1 };
	int r = saved_trace_open(&file, call, err);
	if (r < 0)
		return r;

	/* The file will be the only copy, and has no name until it is whole. */
	if (file.target_path)
		signal(SIGINT, SIG_IGN);

	_cleanup_message_ Tracedd__Response *response = NULL;
	r = daemon_ask(call, request, file.fd, TRACEDD__RESPONSE__RESULT_FINISHED, &response, err);
	if (r >= 0)
		return finish_file(call, &file, response->finished, err);
	if (file.target_path && lseek(file.fd, 0, SEEK_END) > 0 &&
	    output_file_publish(&file, NULL) >= 0)
		saved_trace_mention_part(&file, err);
	return r;
}

static int run_stop(const struct invocation *call, struct error *err)
{
	Tracedd__StopRequest stop = TRACEDD__STOP_REQUEST__INIT;
	stop.name = call->operands[0];
	stop.discard = invocation_option(call, "discard") != NULL;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_STOP;
	request.stop = &stop;

	if (!*stop.name)
		return error_say(err, USAGE_ERROR, "the session's name is empty");
	if (invocation_option(call, "output") && stop.discard)
		return error_say(err, USAGE_ERROR, "give either -o or --discard, not both");
	if (invocation_option(call, "output"))
		return stop_into_file(call, &request, err);

	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_FINISHED, &response, err);
	if (r < 0)
		return r;
	if (!*response->finished->saved_id)
		return print_outcome(call, "stopped", true, "Stopped", err);
	saved_trace_warn_of_loss(response->finished->totals);
	return saved_trace_sum_up(call, NULL, response->finished, err);
}

static const struct option_row stop_options[] = {
	{ "output", 'o', "FILE|-", "Save the ring here instead of in the spool" },
	{ "discard", 0, NULL, "Save nothing" },
	{ 0 },
};

const struct command command_stop = {
	.name = "stop",
	.operands = "NAME",
	.help = "End a session, and save its ring in the spool",
	.min_operands = 1,
	.max_operands = 1,
	.options = { stop_options },
	.run = run_stop,
};

/* Leaves `ret` without a kind if the option was not given. */
static int read_when(const struct invocation *call, const char *option, Tracedd__When *ret,
		     struct error *err)
{
	const char *text = invocation_option(call, option);
	struct when when;
	if (!text)
		return 0;
	if (when_parse(text, &when, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--%s", option);

	if (when.kind == WHEN_AFTER_START) {
		ret->kind_case = TRACEDD__WHEN__KIND_AFTER_START_NS;
		ret->after_start_ns = when.ns;
	} else if (when.kind == WHEN_BEFORE_END) {
		ret->kind_case = TRACEDD__WHEN__KIND_BEFORE_NOW_NS;
		ret->before_now_ns = when.ns;
	} else {
		ret->kind_case = TRACEDD__WHEN__KIND_REALTIME_NS; /* find_wall_times() says which */
	}
	return 0;
}

static bool is_backwards(const Tracedd__When *from, const Tracedd__When *to)
{
	if (!from->kind_case || from->kind_case != to->kind_case)
		return false;
	if (from->kind_case == TRACEDD__WHEN__KIND_BEFORE_NOW_NS)
		return from->before_now_ns <= to->before_now_ns;
	return from->kind_case == TRACEDD__WHEN__KIND_AFTER_START_NS &&
	       from->after_start_ns >= to->after_start_ns;
}

/* What a wall-clock time means depends on how the host's clock has been set. */
static int find_wall_times(const struct invocation *call, Tracedd__When *from, Tracedd__When *to,
			   struct error *err)
{
	bool has_from = from->kind_case == TRACEDD__WHEN__KIND_REALTIME_NS;
	bool has_to = to->kind_case == TRACEDD__WHEN__KIND_REALTIME_NS;
	if (!has_from && !has_to)
		return 0;

	_cleanup_(host_clock_deinit) struct host_clock host = { 0 };
	struct time_range range;
	int r = host_clock_ask(&host, call, call->n_operands ? call->operands[0] : DEFAULT_SESSION,
			       err);
	if (r >= 0)
		r = moment_find_range(&host.frame,
				      has_from ? invocation_option(call, "from") : NULL,
				      has_to ? invocation_option(call, "to") : NULL, &range, err);
	if (r >= 0 && has_from)
		*from = host_clock_when(&host, range.from_ns);
	if (r >= 0 && has_to)
		*to = host_clock_when(&host, range.to_ns);
	return r;
}

static int read_range(const struct invocation *call, Tracedd__When *from, Tracedd__When *to,
		      struct error *err)
{
	int r = read_when(call, "from", from, err);
	if (r >= 0)
		r = read_when(call, "to", to, err);
	if (r < 0)
		return r;
	if (is_backwards(from, to))
		return error_say(err, USAGE_ERROR, "--from must be earlier than --to");

	const char *last = invocation_option(call, "last");
	if (!last)
		return 0;
	if (from->kind_case || to->kind_case)
		return error_say(err, USAGE_ERROR, "give either --last or --from and --to");
	if (quantity_parse_time(last, &from->before_now_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--last");
	if (from->before_now_ns == 0)
		return error_say(err, USAGE_ERROR, "--last: it must be more than zero");
	from->kind_case = TRACEDD__WHEN__KIND_BEFORE_NOW_NS;
	return 0;
}

static int run_snapshot(const struct invocation *call, struct error *err)
{
	Tracedd__When from = TRACEDD__WHEN__INIT, to = TRACEDD__WHEN__INIT;
	int r = read_range(call, &from, &to, err);
	if (r < 0)
		return r;
	if (call->host)
		return remote_save(call, err);
	r = find_wall_times(call, &from, &to, err);
	if (r < 0)
		return r;

	Tracedd__SnapshotRequest snapshot = TRACEDD__SNAPSHOT_REQUEST__INIT;
	snapshot.name = call->n_operands ? call->operands[0] : "";
	snapshot.from = from.kind_case ? &from : NULL;
	snapshot.to = to.kind_case ? &to : NULL;
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_SNAPSHOT;
	request.snapshot = &snapshot;

	_cleanup_(output_file_deinit) struct output_file file = { .fd = -1 };
	_cleanup_message_ Tracedd__Response *response = NULL;
	r = saved_trace_open(&file, call, err);
	if (r >= 0)
		r = daemon_ask(call, &request, file.fd, TRACEDD__RESPONSE__RESULT_FINISHED,
			       &response, err);
	return r < 0 ? r : finish_file(call, &file, response->finished, err);
}

static const struct option_row snapshot_options[] = {
	{ "last", 0, "TIME", "Only this much of the most recent past" },
	{ "from", 0, "WHEN",
	  "Start here: -10min (ago), +1.5s (into the history), 03:02:10 or RFC 3339" },
	{ "to", 0, "WHEN", "End here" },
	{ 0 },
};

const struct command command_snapshot = {
	.name = "snapshot",
	.operands = "[NAME]",
	.help = "Save the recent past of a session, which goes on recording",
	.details = "Without NAME it is the flight recorder, 'flight'.\n\n"
		   "  tracectl snapshot --last 30s -o now.pftrace\n"
		   "  tracectl snapshot api --from 03:02:00 --to 03:02:30",
	.max_operands = 1,
	.takes_host = true,
	.options = { output_options, snapshot_options },
	.run = run_snapshot,
};

static int run_trigger(const struct invocation *call, struct error *err)
{
	const char *reason = invocation_option(call, "reason");
	Tracedd__TriggerRequest trigger = TRACEDD__TRIGGER_REQUEST__INIT;
	trigger.name = call->operands[0];
	trigger.reason = (char *)(reason ? reason : "");
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_TRIGGER;
	request.trigger = &trigger;

	if (!*trigger.name)
		return error_say(err, USAGE_ERROR, "the session's name is empty");
	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = daemon_ask(call, &request, -1, TRACEDD__RESPONSE__RESULT_DONE, &response, err);
	return r < 0 ? r
		     : print_outcome(call, "fired", response->n_warnings == 0, "Triggered", err);
}

static const struct option_row trigger_options[] = {
	{ "reason", 0, "TEXT", "Why, for the trace and the journal" },
	{ 0 },
};

const struct command command_trigger = {
	.name = "trigger",
	.operands = "NAME",
	.help = "Fire a session's trigger, as from an alert hook",
	.details =
		"The session saves the time around now in its spool, once its --after has passed.\n"
		"Its cooldown and daily cap apply. 'tracectl list NAME' then shows the trace.",
	.min_operands = 1,
	.max_operands = 1,
	.options = { trigger_options },
	.run = run_trigger,
};
