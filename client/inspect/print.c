/* tracectl print */
#include "client/inspect/event_printer.h"
#include "client/inspect/event_selection.h"

#define PRINT_BYTES (64 * KIB)

static int print_item(void *userdata, const struct stream_item *item, struct event_owner owner,
		      struct error *err)
{
	struct event_printer *printer = userdata;
	event_printer_put(printer, item, owner);
	if (printer->out.size < PRINT_BYTES && !printer->out.failed)
		return 0;
	return command_print(&printer->out, err);
}

static int run_print(const struct invocation *call, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	struct scope scope;
	int r = scope_open_file(call, &file, err);
	if (r >= 0)
		r = scope_init(&scope, call, file, err);
	if (r < 0)
		return r;

	_cleanup_(event_printer_deinit) struct event_printer printer = { .file = file,
									 .json = call->json };
	uint64_t n_damaged = 0;
	r = event_selection_visit(call, file, &scope,
				  (struct event_visitor){ print_item, &printer }, &n_damaged, err);
	if (r >= 0)
		r = command_print(&printer.out, err);
	if (r >= 0 && n_damaged)
		return error_say(err, -EBADMSG, "%s is damaged; only its sound parts were printed",
				 call->operands[0]);
	return r;
}

const struct command command_print_events = {
	.name = "print",
	.operands = "FILE",
	.help = "Print the events of a trace, in time order",
	.min_operands = 1,
	.max_operands = 1,
	.options = { event_options, range_options, scope_options, machine_options },
	.run = run_print,
};
