/* tracectl record: one session that streams into our file, for as long as we stay connected. */
#include <limits.h>
#include <poll.h>
#include <signal.h>

#include "client/commands/generated_names.h"
#include "client/commands/interrupts.h"
#include "client/commands/live_line.h"
#include "client/commands/program.h"
#include "client/commands/remote.h"
#include "client/commands/saved_trace.h"
#include "client/commands/selection.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

struct recording {
	const struct invocation *call;
	struct selection selection;
	struct output_file file;
	struct connection connection;
	struct program program;
	struct interrupts interrupts;
	struct live_line line;
	bool watches_stdin, finishing, interrupted;
	Tracedd__Response *started, *finished;
};

static void recording_deinit(struct recording *recording)
{
	message_free(recording->started);
	message_free(recording->finished);
	program_deinit(&recording->program);
	connection_deinit(&recording->connection);
	interrupts_deinit(&recording->interrupts);
	output_file_deinit(&recording->file);
	selection_deinit(&recording->selection);
}

static int hold_program(struct recording *recording, struct error *err)
{
	const struct invocation *call = recording->call;
	struct program_files files = {
		.stdout_to_stderr = call->json || output_file_is_stdout(&recording->file),
		.stdin_from_null = invocation_is_relayed(call),
	};
	span_socket_export(call);
	int r = program_fork(&recording->program, call->program, files, err);
	if (r >= 0 && invocation_option(call, "only"))
		r = selection_add_pid(&recording->selection, recording->program.pid, err);
	return r;
}

static void announce(const struct recording *recording, const char *marker_path)
{
	uint64_t duration_ns = recording->selection.spec->duration_ns;
	if (duration_ns)
		log_info("recording for %s; Ctrl-C stops sooner", format_time(duration_ns).text);
	else
		log_info("recording; Ctrl-C stops");
	if (*marker_path)
		log_info("markers may be written to %s", marker_path);
}

static int ask_to_finish(struct recording *recording, struct error *err)
{
	if (recording->finishing || recording->connection.fd < 0)
		return 0;
	recording->finishing = true;
	return connection_send_finish(&recording->connection, err);
}

static int take_interrupt(struct recording *recording, struct interrupt interrupt,
			  struct error *err)
{
	if (!interrupt.signal_number)
		return 0;
	recording->interrupted = true;
	if (recording->program.pid && !interrupt.from_terminal)
		kill(recording->program.pid, interrupt.signal_number);
	if (interrupt.insists)
		return error_say(err, -EINTR, "interrupted again, so not waiting any longer");
	return ask_to_finish(recording, err);
}

static int take_response(struct recording *recording, struct error *err)
{
	/* The response may bring warnings to print. */
	live_line_clear(&recording->line);
	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = connection_receive(&recording->connection, &response, NULL, err);
	if (r < 0)
		return r;

	if (response->result_case == TRACEDD__RESPONSE__RESULT_STARTED && !recording->started) {
		recording->started = take_ptr(response);
	} else if (response->result_case == TRACEDD__RESPONSE__RESULT_FINISHED) {
		recording->finished = take_ptr(response);
	} else if (response->result_case == TRACEDD__RESPONSE__RESULT_PROGRESS) {
		const Tracedd__Totals *totals = response->progress;
		live_line_show(&recording->line, "%.1f s  %s events  %s  %s lost",
			       (double)totals->duration_ns / NS_PER_S,
			       format_count(totals->events + totals->samples).text,
			       format_size(totals->bytes).text, format_count(totals->lost).text);
	}
	return 0;
}

/* Waits for one thing to happen, and deals with it. */
static int step(struct recording *recording, struct error *err)
{
	struct pollfd watched[] = {
		{ .fd = recording->connection.fd, .events = POLLIN },
		{ .fd = recording->interrupts.fd, .events = POLLIN },
		{ .fd = recording->watches_stdin ? STDIN_FILENO : -1, .events = POLLIN },
	};
	if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_SIZE(watched), -1)) < 0)
		return error_set(err, -errno, "waiting for the daemon");

	if (watched[0].revents)
		return take_response(recording, err);
	if (watched[1].revents)
		return take_interrupt(recording, interrupts_read(&recording->interrupts), err);
	recording->watches_stdin = false;
	return take_interrupt(recording, (struct interrupt){ .signal_number = SIGINT }, err);
}

static int start(struct recording *recording, struct error *err)
{
	const struct invocation *call = recording->call;
	int r = saved_trace_open(&recording->file, call, err);
	if (r >= 0)
		r = connection_open(&recording->connection, call, NEED_ANY_DAEMON, err);
	if (r >= 0 && call->program)
		r = hold_program(recording, err);
	if (r < 0)
		return r;

	/* A signal while the session starts waits for it, and then ends it in order. */
	r = interrupts_init(&recording->interrupts, err);
	if (r >= 0)
		r = selection_send(&recording->selection, &recording->connection,
				   recording->file.fd, false, err);
	while (r >= 0 && !recording->started)
		r = step(recording, err);
	if (r < 0)
		return r;

	const char *marker_path = recording->started->started->marker_path;
	char variable[PATH_MAX] = "";
	if (*marker_path)
		snprintf(variable, sizeof(variable), "TRACEDD_MARKER=%s", marker_path);
	if (call->program)
		r = program_release(&recording->program, variable, err);
	if (r >= 0)
		r = output_file_publish(&recording->file, err);
	if (r >= 0 && !call->program && !recording->finishing)
		announce(recording, marker_path);
	return r;
}

static int follow(struct recording *recording, struct error *err)
{
	int r = 0;
	while (r >= 0 && !recording->finished) {
		if (recording->call->program && program_reap(&recording->program, false))
			r = ask_to_finish(recording, err);
		if (r >= 0)
			r = step(recording, err);
	}
	live_line_clear(&recording->line);
	if (r < 0) {
		saved_trace_mention_part(&recording->file, err);
		return r;
	}

	r = output_file_commit(&recording->file, err);
	if (r < 0)
		return r;
	generated_names_write(recording->call, &recording->connection, &recording->file,
			      recording->finished->finished);
	saved_trace_warn_of_loss(recording->finished->finished->totals);
	return saved_trace_sum_up(recording->call, &recording->file, recording->finished->finished,
				  err);
}

/* The end of a recording, in order or not, is no reason to end somebody's command. */
static int outlast_program(struct recording *recording, struct error *err)
{
	if (program_reap(&recording->program, false))
		return 0;

	connection_deinit(&recording->connection);
	if (!recording->interrupted)
		log_info("the recording has ended; waiting for '%s'", recording->program.name);
	int r = 0;
	while (r >= 0 && !program_reap(&recording->program, false))
		r = step(recording, err);
	return r;
}

static int record(struct recording *recording, struct error *err)
{
	const struct invocation *call = recording->call;
	int r = start(recording, err);
	if (r < 0 && recording->program.status) {
		log_error("%s", err->text);
		return recording->program.status;
	}
	if (r < 0)
		return r;

	r = follow(recording, err);
	if (r == -EINTR || (r < 0 && !call->program))
		return r;
	if (r < 0)
		log_error("%s", err->text);

	int waited = outlast_program(recording, err);
	if (waited < 0)
		return waited;
	if (r < 0)
		return EXIT_OURS_WITH_COMMAND;

	const Tracedd__Totals *totals = recording->finished->finished->totals;
	if (invocation_option(call, "strict") && totals && (totals->lost || totals->gaps))
		return call->program ? EXIT_OURS_WITH_COMMAND : EXIT_LOST;
	return recording->program.status;
}

static int run_record(const struct invocation *call, struct error *err)
{
	if (invocation_option(call, "only") && !call->program)
		return error_say(err, USAGE_ERROR,
				 "--only needs a command: tracectl record --only -- COMMAND");
	if (call->host)
		return remote_save(call, err);

	_cleanup_(recording_deinit) struct recording recording = {
		.call = call,
		.file.fd = -1,
		.connection.fd = -1,
		.program.release_fd = -1,
		.interrupts.fd = -1,
		.line = live_line_new(call->program),
		.watches_stdin = invocation_is_relayed(call),
	};
	int r = selection_init(&recording.selection, call, NULL, err);
	return r < 0 ? r : record(&recording, err);
}

static const struct option_row record_options[] = {
	{ "only", 0, NULL, "Only COMMAND and its descendants" },
	{ "strict", 0, NULL, "Exit with status 3 if any event was lost" },
	{ 0 },
};

const struct command command_record = {
	.name = "record",
	.operands = "[-- COMMAND...]",
	.help = "Record a trace, until Ctrl-C, -d or the end of COMMAND",
	.details = "Without --only, COMMAND just sets the duration. Its exit status is passed on,\n"
		   "and tracectl's own failures become 125. If no daemon runs, a private one is\n"
		   "started, which needs root.\n\n"
		   "  tracectl record -d 5s\n"
		   "  tracectl record --only --preset sched,syscalls -o make.pftrace -- make\n"
		   "  tracectl record -e sched/sched_switch --filter 'prev_state & 2'",
	.takes_program = true,
	.takes_host = true,
	.options = { output_options, record_options, select_options },
	.run = run_record,
};
