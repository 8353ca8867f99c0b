#include "client/base/command.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "client/import/import.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"

static const struct option_row import_options[] = {
	{ "output", 'o', "FILE", "Where to write the trace, or - for stdout" },
	{ "compress", 0, "HOW", "zstd (the default), deflate for Perfetto before v58, or none",
	  "compression" },
	{ "instance", 0, "NAME", "Take only this instance's events; '' is the top level" },
	{ 0 },
};

static int choose_compression(const struct invocation *call, Tracedd__Compression *ret,
			      struct error *err)
{
	Tracedd__SessionSpec spec = TRACEDD__SESSION_SPEC__INIT;
	for (size_t i = 0; i < call->n_options; i++) {
		const struct given_option *given = &call->options[i];
		if (given->row->field && session_spec_set(&spec, given->row, given->value, err) < 0)
			return USAGE_ERROR;
	}
	*ret = spec.compression;
	return 0;
}

static bool is_same_file(int fd, const char *path)
{
	struct stat a, b;
	return path && fstat(fd, &a) == 0 && stat(path, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int print_result(const struct invocation *call, const char *path,
			const struct import *import, const struct trace_totals *totals,
			struct error *err)
{
	_cleanup_buffer_ struct buffer out = { 0 };
	if (!call->json) {
		text_put_escaped(&out, path, strlen(path));
		buffer_printf(&out, ": %s events, %s\n", format_count(totals->n_events).text,
			      format_size(totals->size_bytes).text);
		return command_print(&out, err);
	}

	struct json json = { .out = &out };
	json_object(&json, NULL);
	json_string(&json, "path", path);
	json_uint(&json, "events", totals->n_events);
	json_uint(&json, "lost", totals->n_lost);
	json_uint(&json, "gaps", totals->n_gaps);
	json_uint(&json, "bytes", totals->size_bytes);
	json_array(&json, "notes");
	for (size_t i = 0; import_note(import, i); i++)
		json_string(&json, NULL, import_note(import, i));
	json_array_end(&json);
	json_object_end(&json);
	json_end_line(&json);
	return command_print(&out, err);
}

static int run_import(const struct invocation *call, struct error *err)
{
	const char *path = call->operands[0], *output_path = invocation_option(call, "output");
	Tracedd__Compression compression;
	int r = choose_compression(call, &compression, err);
	if (r < 0)
		return r;

	/* O_NONBLOCK, so that a FIFO is refused rather than waited for. */
	_cleanup_close_ int fd = text_equal(path, "-")
					 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return error_set(err, -errno, "opening %s", path);
	if (is_same_file(fd, output_path))
		return error_say(err, USAGE_ERROR, "-o would replace %s; name another file", path);

	_cleanup_(output_file_deinit) struct output_file output = { .fd = -1 };
	r = output_file_open(&output, output_path, err);
	if (r < 0)
		return r;
	bool to_stdout = output_file_is_stdout(&output);

	_cleanup_(import_freep) struct import *import = NULL;
	r = import_new(fd, invocation_option(call, "instance"), &import, err);
	if (r < 0)
		return error_prefix(err, r, "%s", path);
	for (size_t i = 0; import_note(import, i); i++)
		log_warning("%s: %s", path, import_note(import, i));

	struct trace_totals totals;
	r = import_write(import, output.fd, compression, &totals, err);
	if (r >= 0)
		r = output_file_commit(&output, err);
	if (r < 0)
		return r;

	if (totals.n_gaps > 0)
		log_warning("%s: events lost while recording: %s; gaps: %s", path,
			    format_count(totals.n_lost).text, format_count(totals.n_gaps).text);
	return to_stdout ? 0 : print_result(call, output.path, import, &totals, err);
}

const struct command command_import = {
	.name = "import",
	.operands = "trace.dat",
	.help = "Turn a recording of trace-cmd into a trace",
	.details = "Reads versions 6 and 7, compressed or not. It needs no daemon and no "
		   "privileges.\n\n"
		   "  tracectl import trace.dat -o trace.pftrace",
	.min_operands = 1,
	.max_operands = 1,
	.options = { import_options },
	.run = run_import,
};
