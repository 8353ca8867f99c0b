/* tracectl merge */
#include <sys/resource.h>

#include "client/commands/saved_trace.h"
#include "client/export/trace_copy.h"

/* Every input stays open. If this fails, opening one too many says so. */
static void allow_many_files(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int run_merge(const struct invocation *call, struct error *err)
{
	allow_many_files();
	_cleanup_(trace_parts_deinit) struct trace_parts parts = { 0 };
	for (size_t i = 0; i < call->n_operands; i++) {
		int r = trace_parts_add_file(&parts, call->operands[i], NULL, err);
		if (r < 0)
			return r;
	}

	struct copy_options options = { .reason = "merge",
					.compress = invocation_option(call, "compress") };
	return trace_copy_to_output(&parts, &options, call, err);
}

const struct command command_merge = {
	.name = "merge",
	.operands = "FILE...",
	.help = "Join traces: those of one host in a row, several hosts side by side",
	.details =
		"Where files of one session overlap, each event is kept once. Hosts are lined up\n"
		"by their wall clocks.\n\n"
		"  tracectl merge /var/lib/tracedd/archive/*.pftrace -o day.pftrace",
	.min_operands = 1,
	.max_operands = TRACE_PARTS_MAX,
	.options = { output_options, compress_options },
	.run = run_merge,
};
