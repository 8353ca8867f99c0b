/* tracectl mark: an instant or a span, from a script. */
#include <poll.h>
#include <signal.h>

#include "client/commands/connection.h"
#include "client/commands/interrupts.h"
#include "client/commands/program.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/spans/span.h"
#include "include/tracedd.h"

static int check_length(const char *what, const char *text, size_t max, struct error *err)
{
	if (text && (!*text || strlen(text) > max))
		return error_say(err, USAGE_ERROR, "%s must have 1 to %zu bytes, and has %zu", what,
				 max, strlen(text));
	return 0;
}

/* A script must work unchanged where tracedd is absent, so this is never a failure. */
static int report(const struct invocation *call, int sent, struct error *err)
{
	if (sent < 0 && sent != -ENOENT && sent != -ECONNREFUSED)
		log_warning("the mark was not recorded: %s",
			    sent == -EAGAIN ? "the daemon's queue is full" : strerror(-sent));
	if (!call->json)
		return 0;

	_cleanup_buffer_ struct buffer out = { 0 };
	struct json json = { .out = &out };
	json_object(&json, NULL);
	json_bool(&json, "sent", sent == 0);
	json_object_end(&json);
	json_end_line(&json);
	return command_print(&out, err);
}

/* We outlive the command whatever the signal, to end its span and pass its status on. */
static int wait_for_program(struct program *program, struct interrupts *interrupts,
			    struct error *err)
{
	while (!program_reap(program, false)) {
		struct pollfd watched = { .fd = interrupts->fd, .events = POLLIN };
		if (TEMP_FAILURE_RETRY(poll(&watched, 1, -1)) < 0)
			return error_set(err, -errno, "waiting for '%s'", program->name);
		struct interrupt interrupt = interrupts_read(interrupts);
		if (interrupt.signal_number && !interrupt.from_terminal)
			kill(program->pid, interrupt.signal_number);
	}
	return 0;
}

static int mark_program(const struct invocation *call, const struct tracedd_provider *provider,
			const char *name, struct error *err)
{
	_cleanup_(program_deinit) struct program program = { .release_fd = -1 };
	_cleanup_(interrupts_deinit) struct interrupts interrupts = { .fd = -1 };
	struct program_files files = { .stdout_to_stderr = call->json };
	int r = program_fork(&program, call->program, files, err);
	if (r >= 0)
		r = interrupts_init(&interrupts, err);
	if (r >= 0) {
		tracedd_begin(provider, name, invocation_option(call, "id"));
		r = program_release(&program, "", err);
		if (r >= 0)
			r = wait_for_program(&program, &interrupts, err);
		tracedd_end();
	}

	if (r >= 0)
		r = report(call, tracedd_flush(), err);
	else if (program.status)
		log_error("%s", err->text);
	return r < 0 && !program.status ? r : program.status;
}

static int run_mark(const struct invocation *call, struct error *err)
{
	const char *id = invocation_option(call, "id");
	const char *given_provider = invocation_option(call, "provider");
	const char *version = invocation_option(call, "provider-version");
	if (id && !call->program)
		return error_say(err, USAGE_ERROR, "--id names a span, which needs '-- COMMAND'");

	if (!*call->operands[0])
		return error_say(err, USAGE_ERROR, "the text is empty");

	int r = check_length("--id", id, SPAN_ID_MAX, err);
	if (r >= 0)
		r = check_length("--provider", given_provider, SPAN_PROVIDER_MAX, err);
	if (r >= 0)
		r = check_length("--provider-version", version, SPAN_VERSION_MAX, err);
	if (r < 0)
		return r;

	const char *text = call->operands[0];
	if (strlen(text) > SPAN_NAME_MAX)
		log_warning("the text is cut to %d bytes", SPAN_NAME_MAX);
	const struct tracedd_provider provider = {
		.name = given_provider ? given_provider : "tracectl",
		.version = version || given_provider ? version : TRACEDD_VERSION,
	};
	span_socket_export(call);
	if (call->program)
		return mark_program(call, &provider, text, err);

	tracedd_instant(&provider, text);
	return report(call, tracedd_flush(), err);
}

static const struct option_row mark_options[] = {
	{ "id", 0, "ID", "The span's request id, for 'why --span'" },
	{ "provider", 0, "NAME", "Who is speaking (default: tracectl)" },
	{ "provider-version", 0, "V", "The version of what the provider's marks mean" },
	{ 0 },
};

const struct command command_mark = {
	.name = "mark",
	.operands = "TEXT [-- COMMAND...]",
	.help = "Put an instant, or a span around COMMAND, into the traces",
	.details = "Any user may mark. Without a daemon nothing is recorded, and COMMAND still "
		   "runs.\n\n"
		   "  tracectl mark 'deploy v42'\n"
		   "  tracectl mark backup -- ./backup.sh",
	.min_operands = 1,
	.max_operands = 1,
	.takes_program = true,
	.options = { mark_options },
	.run = run_mark,
};
