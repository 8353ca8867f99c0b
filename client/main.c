/* tracectl: parses the command line, runs one command, and turns its result into an exit status. */
#include <signal.h>

#include "client/commands/command_line.h"
#include "client/commands/generated_names.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/host/confine.h"
#include "common/stacks/loan.h"

extern const struct command command_record, command_start, command_snapshot, command_stop,
	command_list, command_fetch, command_trigger, command_mark, command_status, command_tail,
	command_events, command_metrics, command_doctor, command_info, command_print_events,
	command_report, command_why, command_cut, command_merge, command_symbolize, command_import,
	command_export, command_stalls, command_diff, command_upload;

/* In the order of --help. */
static const struct command *const commands[] = {
	&command_stalls,       &command_record,
	&command_start,	       &command_snapshot,
	&command_stop,	       &command_list,
	&command_fetch,	       &command_upload,
	&command_trigger,      &command_mark,
	&command_status,       &command_tail,
	&command_events,       &command_metrics,
	&command_doctor,       &command_info,
	&command_print_events, &command_report,
	&command_why,	       &command_diff,
	&command_cut,	       &command_merge,
	&command_symbolize,    &command_import,
	&command_export,       NULL,
};

static int run(struct invocation *call, int argc, char **argv, struct error *err)
{
	_cleanup_buffer_ struct buffer out = { 0 };
	if (argc < 2) {
		help_put_overview(commands, &out);
		fputs(buffer_text(&out), stderr);
		return EXIT_USAGE;
	}

	int r = invocation_parse(call, commands, argc, argv, err);
	if (r < 0)
		return r;
	call->request_names = daemon_request_names;

	if (invocation_option(call, "version"))
		buffer_put_text(&out, "tracectl " TRACEDD_VERSION "\n");
	else if (!invocation_option(call, "help"))
		return call->command->run(call, err);
	else if (call->command)
		help_put_command(call->command, &out);
	else
		help_put_overview(commands, &out);
	return command_print(&out, err);
}

/* True also where parsing failed before it reached the `--`. */
static bool wraps_program(const struct command *command, int argc, char **argv)
{
	for (int i = 1; command && command->takes_program && i + 1 < argc; i++)
		if (text_equal(argv[i], "--"))
			return true;
	return false;
}

/* For the daemon. Exit handlers may need system calls that it has given up. */
static _Noreturn void run_confined(int argc, char **argv)
{
	struct invocation call = { 0 };
	struct error err = { 0 };
	int r = confine_explainer(getenv(LOAN_VARIABLE) ? LOAN_NOTES_FD : STDERR_FILENO, &err);
	if (r == 0)
		r = run(&call, argc, argv, &err);
	if (r < 0)
		log_error("%s", *err.text ? err.text : strerror(-r));
	_exit(r != 0 || fflush(stdout) != 0 ? EXIT_FAILED : EXIT_OK);
}

int main(int argc, char **argv)
{
	log_init("tracectl");
	clock_read_offsets(0, &clock_own_offsets);
	signal(SIGPIPE, SIG_IGN);
	if (getenv(CONFINED_VARIABLE))
		run_confined(argc, argv);

	_cleanup_(invocation_deinit) struct invocation call = { 0 };
	struct error err = { 0 };
	int r = run(&call, argc, argv, &err);
	if (r >= 0)
		return r;
	if (r == -EPIPE)
		return EXIT_OK;

	log_error("%s", *err.text ? err.text : strerror(-r));
	if (wraps_program(call.command, argc, argv))
		return EXIT_OURS_WITH_COMMAND;
	return r == USAGE_ERROR ? EXIT_USAGE : EXIT_FAILED;
}
