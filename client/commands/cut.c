/* tracectl cut */
#include "client/commands/saved_trace.h"
#include "client/export/trace_copy.h"

static int run_cut(const struct invocation *call, struct error *err)
{
	_cleanup_(trace_parts_deinit) struct trace_parts parts = { 0 };
	int r = trace_parts_select(&parts, call, err);
	if (r < 0)
		return r;

	struct copy_options options = { .reason = "cut",
					.compress = invocation_option(call, "compress") };
	return trace_copy_to_output(&parts, &options, call, err);
}

const struct command command_cut = {
	.name = "cut",
	.operands = "FILE",
	.help = "Copy a range of time into a trace of its own",
	.details =
		"Without a range it copies all that is sound, which repairs a file that was cut\n"
		"short or damaged.\n\n"
		"  tracectl cut day.pftrace --from 03:02:10 --to 03:02:12 -o stall.pftrace",
	.min_operands = 1,
	.max_operands = 1,
	.options = { output_options, range_options, machine_options, compress_options },
	.run = run_cut,
};
