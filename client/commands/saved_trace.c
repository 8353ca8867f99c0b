#include "client/commands/saved_trace.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"
#include "common/trace/trace_file.h"

const struct option_row output_options[] = {
	{ "output", 'o', "FILE|-",
	  "Where the trace goes (default: trace-YYYYMMDD-HHMMSS.pftrace)" },
	{ "relay" },
	{ 0 },
};

int saved_trace_open(struct output_file *file, const struct invocation *call, struct error *err)
{
	int r = output_file_open(file, invocation_option(call, "output"), err);
	if (r >= 0 && isatty(file->fd))
		return error_say(err, USAGE_ERROR,
				 "a trace is binary and would garble the terminal; "
				 "redirect it, or use -o FILE");
	return r;
}

bool invocation_is_relayed(const struct invocation *call)
{
	return invocation_option(call, "relay");
}

void saved_trace_warn_of_loss(const Tracedd__Totals *totals)
{
	if (!totals || (totals->lost == 0 && totals->gaps == 0))
		return;

	const char *plural = totals->gaps == 1 ? "" : "s";
	if (totals->lost)
		log_warning(
			"lost %ju events, in %ju gap%s; 'tracectl info' shows where and why, and "
			"a larger --buffer-per-cpu or fewer events may help",
			(uintmax_t)totals->lost, (uintmax_t)totals->gaps, plural);
	else
		log_warning("events may be lost in %ju gap%s; 'tracectl info' shows where and why",
			    (uintmax_t)totals->gaps, plural);
}

static void put_json(struct buffer *out, const char *path, const char *saved_id,
		     const Tracedd__Totals *totals)
{
	struct json json = { .out = out };
	json_object(&json, NULL);
	json_string(&json, "path", path);
	json_string(&json, "saved_id", *saved_id ? saved_id : NULL);
	json_uint(&json, "events", totals->events);
	json_uint(&json, "samples", totals->samples);
	json_uint(&json, "lost", totals->lost);
	json_uint(&json, "gaps", totals->gaps);
	json_uint(&json, "bytes", totals->bytes);
	json_uint(&json, "duration_ns", totals->duration_ns);
	json_object_end(&json);
	json_end_line(&json);
}

static void put_sentences(struct buffer *out, const struct output_file *file, const char *saved_id,
			  const Tracedd__Totals *totals)
{
	_cleanup_buffer_ struct buffer word = { 0 }, name = { 0 };
	shell_put_word(&word, file ? file->path : saved_id);
	text_put_escaped(&name, word.data, word.size);
	bool streamed = file && output_file_is_stdout(file);

	buffer_printf(out, "Saved %s: %s events", streamed ? "to stdout" : buffer_text(&name),
		      format_count(totals->events).text);
	if (totals->samples)
		buffer_printf(out, " and %s samples", format_count(totals->samples).text);
	buffer_printf(out, " over %s, %s, %s lost.\n", format_time(totals->duration_ns).text,
		      format_size(totals->bytes).text,
		      totals->lost || !totals->gaps ? format_count(totals->lost).text
						    : "an unknown number");

	if (!file)
		buffer_printf(out, "Get it with: tracectl fetch %s\n", buffer_text(&name));
	else if (!streamed)
		buffer_printf(out,
			      "Open it at https://ui.perfetto.dev, or run: tracectl report %s\n",
			      buffer_text(&name));
}

int saved_trace_sum_up(const struct invocation *call, const struct output_file *file,
		       const Tracedd__Finished *finished, struct error *err)
{
	if (invocation_is_relayed(call))
		return 0;

	static const Tracedd__Totals nothing = TRACEDD__TOTALS__INIT;
	const Tracedd__Totals *totals = finished->totals ? finished->totals : &nothing;
	_cleanup_buffer_ struct buffer out = { 0 };
	if (call->json)
		put_json(&out, file ? file->path : NULL, finished->saved_id, totals);
	else
		put_sentences(&out, file, finished->saved_id, totals);

	if ((file && output_file_is_stdout(file)) || (call->program && !call->json)) {
		fputs(buffer_text(&out), stderr);
		return 0;
	}
	int r = command_print(&out, err);
	return r == -EPIPE ? 0 : r;
}

int saved_trace_sum_up_copy(const struct invocation *call, struct output_file *file,
			    uint64_t size_bytes, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *trace = NULL;
	bool is_readable = (fcntl(file->fd, F_GETFL) & O_ACCMODE) == O_RDWR;
	if (is_readable && !output_file_is_stdout(file) &&
	    trace_file_open_fd(file->fd, &trace, err) < 0)
		return error_prefix(err, err->code, "%s", file->path);

	int r = output_file_commit(file, err);
	if (r < 0 || !trace)
		return r;
	if (trace->truncated)
		log_warning("%s is cut short; it reads up to its last whole chunk", file->path);

	Tracedd__Totals totals = TRACEDD__TOTALS__INIT;
	totals.events = trace->totals.n_events;
	totals.samples = trace->totals.n_samples;
	totals.lost = trace->totals.n_lost;
	totals.gaps = trace->totals.n_gaps;
	totals.bytes = size_bytes;
	totals.duration_ns = trace->end_ns - trace->start_ns;
	Tracedd__Finished finished = TRACEDD__FINISHED__INIT;
	finished.totals = &totals;
	return saved_trace_sum_up(call, file, &finished, err);
}

void saved_trace_mention_part(const struct output_file *file, struct error *err)
{
	struct stat status;
	if (!file->target_path && !output_file_is_stdout(file) && fstat(file->fd, &status) == 0 &&
	    S_ISREG(status.st_mode) && status.st_size > 0)
		error_append(err,
			     "%s keeps the %s written so far, readable to its last whole chunk",
			     file->path, format_size((uint64_t)status.st_size).text);
}

int trace_copy_to_output(struct trace_parts *parts, const struct copy_options *options,
			 const struct invocation *call, struct error *err)
{
	_cleanup_(output_file_deinit) struct output_file file = { .fd = -1 };
	struct trace_totals written = { 0 };
	int r = saved_trace_open(&file, call, err);
	if (r >= 0)
		r = trace_copy(parts, options, file.fd, &written, err);
	if (r >= 0)
		r = output_file_commit(&file, err);
	if (r < 0)
		return r;

	Tracedd__Totals totals = TRACEDD__TOTALS__INIT;
	totals.events = written.n_events;
	totals.samples = written.n_samples;
	totals.lost = written.n_lost;
	totals.gaps = written.n_gaps;
	totals.bytes = written.size_bytes;
	totals.duration_ns = trace_copy_duration_ns(parts);
	Tracedd__Finished finished = TRACEDD__FINISHED__INIT;
	finished.totals = &totals;
	return saved_trace_sum_up(call, &file, &finished, err);
}
