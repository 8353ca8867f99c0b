/* tracectl export */
#include "client/base/scope_search.h"
#include "client/commands/saved_trace.h"
#include "client/export/ctf.h"
#include "client/export/profile.h"
#include "client/export/trace_copy.h"
#include "common/base/text.h"

static int export_perfetto(const struct invocation *call, const char *format, struct error *err)
{
	_cleanup_(trace_parts_deinit) struct trace_parts parts = { 0 };
	int r = trace_parts_select(&parts, call, err);
	if (r < 0)
		return r;

	/* Whoever exports wants a file for an older reader. */
	const char *compress = invocation_option(call, "compress");
	struct copy_options options = { .compress = compress ? compress : "deflate" };
	return trace_copy_to_output(&parts, &options, call, err);
}

static int export_profile(const struct invocation *call, struct trace_file *file,
			  const struct scope *scope, const char *format, struct error *err)
{
	_cleanup_(output_file_deinit) struct output_file output = { .fd = -1 };
	int r = output_file_open(&output, invocation_option(call, "output"), err);
	if (r >= 0 && text_equal(format, "pprof") && isatty(output.fd))
		r = error_say(err, USAGE_ERROR, "pprof's format is binary; name a file with -o");
	if (r >= 0)
		r = profile_export(call, file, scope, format, output.fd, err);
	return r < 0 ? r : output_file_commit(&output, err);
}

static int export_other(const struct invocation *call, const char *format, struct error *err)
{
	const char *path = invocation_option(call, "output");
	bool is_ctf = text_equal(format, "ctf");
	if (is_ctf && text_equal(path, "-"))
		return error_say(err, USAGE_ERROR, "a CTF trace is a directory; name one with -o");

	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	struct scope scope;
	int r = scope_open_file(call, &file, err);
	if (r < 0 || (r = scope_init(&scope, call, file, err)) < 0)
		return r;
	scope_warn_if_empty(&scope, file);
	r = is_ctf ? ctf_export(call, file, &scope, path, err)
		   : export_profile(call, file, &scope, format, err);
	trace_file_apply_damage(file);
	return r;
}

static const struct {
	const char *name;
	int (*run)(const struct invocation *call, const char *format, struct error *err);
} formats[] = {
	{ "ctf", export_other },
	{ "pprof", export_other },
	{ "folded", export_other },
	{ "perfetto", export_perfetto },
};

static int run_export(const struct invocation *call, struct error *err)
{
	const char *name = invocation_option(call, "format");
	array_foreach(format, formats) {
		if (!name || !text_equal(name, format->name))
			continue;
		if (!invocation_option(call, "output"))
			return error_say(err, USAGE_ERROR, "name the output with -o PATH, or -o -");
		if (invocation_option(call, "compress") && format->run != export_perfetto)
			return error_say(err, USAGE_ERROR,
					 "--compress goes with --format perfetto");
		return format->run(call, name, err);
	}
	return error_say(err, USAGE_ERROR, "choose --format ctf, pprof, folded or perfetto");
}

static const struct option_row export_options[] = {
	{ .name = "format", .value = "FORMAT", .help = "ctf, pprof, folded or perfetto" },
	{ .name = "output",
	  .letter = 'o',
	  .value = "PATH",
	  .help = "The file to write, - for stdout; for ctf, a new directory" },
	{ .name = "compress",
	  .value = "HOW",
	  .help = "For perfetto: deflate (the default), none or zstd" },
	{ 0 },
};

const struct command command_export = {
	.name = "export",
	.operands = "FILE",
	.help = "Convert a trace for other tools",
	.details = "  tracectl export t.pftrace --format ctf -o t.ctf          for babeltrace2\n"
		   "  tracectl export t.pftrace --format perfetto -o old.pftrace  before v58\n"
		   "  tracectl export t.pftrace --format folded -o - | flamegraph.pl",
	.min_operands = 1,
	.max_operands = 1,
	.options = { export_options, range_options, scope_options, machine_options,
		     profile_export_options },
	.run = run_export,
};
