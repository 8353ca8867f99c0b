/* tracectl info */
#include <stdarg.h>

#include "client/base/clock_steps.h"
#include "client/base/scope.h"
#include "client/commands/firings.h"
#include "client/events/event_counts.h"
#include "client/events/event_printer.h"
#include "client/reports/reports.h"
#include "common/base/json.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"

#define TEXT_GAPS_MAX 10
#define JSON_GAPS_MAX 10000

static const char *compression_name(const Tracedd__Header *header)
{
	static const char *const names[] = { "zstd", "deflate", "none" };
	size_t compression = header->spec->compression;
	return compression < ARRAY_SIZE(names) ? names[compression] : "unknown";
}

static void put_json_strings(struct json *json, const char *key, char *const *texts, size_t n)
{
	json_array(json, key);
	for (size_t i = 0; i < n; i++)
		json_string(json, NULL, texts[i]);
	json_array_end(json);
}

static void put_json_gaps(struct json *json, const struct trace_file *file)
{
	json_uint(json, "gap_count", file->totals.n_gaps);
	json_array(json, "gaps");
	const struct chunk_info *chunk;
	for (size_t index = 0, n = 0;
	     n < JSON_GAPS_MAX && (chunk = trace_file_next_gap(file, &index)); n++) {
		json_object(json, NULL);
		json_string(json, "source", chunk_kind_name(chunk->kind));
		if (chunk->cpu == CHUNK_NO_CPU)
			json_null(json, "cpu");
		else
			json_int(json, "cpu", chunk->cpu);
		json_string(json, "reason", gap_reason_name(chunk->gap.reason));
		json_uint(json, "from_ns", chunk->gap.from_ns);
		json_uint(json, "to_ns", chunk->gap.to_ns);
		json_uint(json, "lost", chunk->gap.n_lost);
		if (chunk->gap.tid)
			json_int(json, "tid", chunk->gap.tid);
		json_object_end(json);
	}
	json_array_end(json);
}

static void put_json_events(struct json *json, const struct trace_file *file,
			    const struct event_counts *counted)
{
	json_object(json, "event_counts");
	for (size_t i = 0; i < counted->n_counts; i++)
		json_uint(json, counted->counts[i].name, counted->counts[i].n_events);
	json_object_end(json);

	json_array(json, "fallbacks");
	for (size_t i = 0; i < catalog_count(file->catalog); i++) {
		const struct event_type *type = catalog_type(file->catalog, i);
		if (!type->fallback)
			continue;
		json_object(json, NULL);
		json_string(json, "event", type->full_name);
		json_string(json, "reason", type->fallback);
		json_object_end(json);
	}
	json_array_end(json);
}

static void put_json_providers(struct json *json, const struct span_providers *spans)
{
	json_uint(json, "spans_dropped", spans->n_dropped);
	json_array(json, "span_providers");
	for (size_t i = 0; i < spans->n_providers; i++) {
		json_object(json, NULL);
		json_string(json, "name", spans->providers[i].name);
		json_string(json, "version", spans->providers[i].version);
		json_uint(json, "spans", spans->providers[i].n_spans);
		json_object_end(json);
	}
	json_array_end(json);
}

static void put_json_origin(struct json *json, const struct trace_file *file)
{
	const Tracedd__Header *header = file->header;
	json_string(json, "kernel", header->host->kernel_release);
	json_string(json, "host", header->host->hostname);
	json_string(json, "architecture", header->host->machine);
	json_uint(json, "cpus", header->host->n_cpus);
	json_string(json, "tracer", header->tracer);
	json_string(json, "tracer_version", header->tracer_version);
	json_uint(json, "format_version", header->format_version);
	json_string(json, "session", header->spec->name);
	json_string(json, "reason", header->reason);
	json_bool(json, "narrowed", header->narrowed);
	json_array(json, "machines");
	for (size_t i = 0; i < file->n_machines; i++)
		json_string(json, NULL, file->machines[i]->host->hostname);
	json_array_end(json);
}

static void put_json(const struct trace_file *file, const struct event_counts *counted,
		     struct buffer *out)
{
	const Tracedd__Header *header = file->header;
	struct json *json = &(struct json){ .out = out };
	json_object(json, NULL);
	json_uint(json, "events", counted->n_events);
	json_uint(json, "samples", file->totals.n_samples);
	json_uint(json, "waits", summary_count_stacks(file, CHUNK_OFF_CPU));
	json_uint(json, "spans", file->totals.n_spans);
	json_uint(json, "lost", file->totals.n_lost);
	json_uint(json, "start_ns", file->start_ns);
	json_uint(json, "end_ns", file->end_ns);
	struct wall_text start = format_rfc3339(trace_file_realtime_ns(file, file->start_ns));
	struct wall_text end = format_rfc3339(trace_file_realtime_ns(file, file->end_ns));
	json_string(json, "start", file->n_clocks ? start.text : NULL);
	json_string(json, "end", file->n_clocks ? end.text : NULL);
	clock_steps_put_json(trace_file_clock(file), json);
	put_json_origin(json, file);
	json_bool(json, "truncated", file->truncated);
	json_bool(json, "damaged", file->n_damaged > 0);
	json_uint(json, "bytes", file->totals.size_bytes);
	json_uint(json, "chunks", file->n_chunks);
	json_string(json, "compression", compression_name(header));
	json_uint(json, "tasks", task_table_count(file->tasks));
	put_json_strings(json, "sensitive", header->sensitive, header->n_sensitive);
	put_json_strings(json, "notes", header->notes, header->n_notes);
	firings_put_json(json, header->firings, header->n_firings);
	put_json_gaps(json, file);
	put_json_providers(json, &counted->spans);
	put_json_events(json, file, counted);
	json_object_end(json);
	json_end_line(json);
}

/* A labelled line. Everything in it comes from the file, so all of it is escaped. */
static _printf_(3, 4) void put_row(struct buffer *out, const char *label, const char *format, ...)
{
	char text[2048];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	buffer_printf(out, "%-11s", label);
	text_put_escaped(out, text, strlen(text));
	buffer_put_text(out, "\n");
}

static void put_text_origin(const struct trace_file *file, struct buffer *out)
{
	const Tracedd__Header *header = file->header;
	const Tracedd__Host *host = header->host;
	put_row(out, "Host", "%s, Linux %s %s, %u CPUs",
		*host->hostname ? host->hostname : "unknown", host->kernel_release, host->machine,
		host->n_cpus);
	for (size_t i = 0; file->n_machines > 1 && i < file->n_machines; i++)
		put_row(out, i ? "" : "Machines", "%zu: %s%s", i, file->machines[i]->host->hostname,
			i == file->machine ? " (shown)" : "");

	struct wall_text start = format_wall(file, file->start_ns);
	if (has_wall_clock(file))
		start = format_rfc3339(trace_file_realtime_ns(file, file->start_ns));
	put_row(out, "Time", "%s to %s (%s)", start.text, format_wall(file, file->end_ns).text,
		format_time(file->end_ns - file->start_ns).text);
	struct clock_step step;
	for (size_t at = 0, n = 0; wall_clock_next_step(trace_file_clock(file), &at, &step); n++)
		put_row(out, n ? "" : "Clock", "%s", clock_step_describe(&step).text);
	put_row(out, "Made by", "%s %s, %s%s%s", header->tracer, header->tracer_version,
		header->reason, *header->spec->name ? " of session " : "", header->spec->name);

	_cleanup_buffer_ struct buffer options = { 0 };
	if (*host->boot_id) /* an import has none, and no options */
		session_spec_describe(header->spec, &options);
	if (options.size)
		put_row(out, "Options", "%s", buffer_text(&options));
}

static void put_text_losses(const struct trace_file *file, struct buffer *out)
{
	const struct trace_totals *totals = &file->totals;
	if (totals->n_gaps == 0) {
		put_row(out, "Lost", "nothing");
		return;
	}
	put_row(out, "Lost", "%s counted, in %s gap%s", format_count(totals->n_lost).text,
		format_count(totals->n_gaps).text, totals->n_gaps == 1 ? "" : "s");

	_cleanup_buffer_ struct buffer text = { 0 };
	const struct chunk_info *chunk;
	for (size_t index = 0, n = 0;
	     n < TEXT_GAPS_MAX && (chunk = trace_file_next_gap(file, &index)); n++) {
		buffer_clear(&text);
		gap_describe(file, chunk, &text);
		put_row(out, "", "%s", buffer_text(&text));
	}
	if (totals->n_gaps > TEXT_GAPS_MAX)
		put_row(out, "", "and %s more", format_count(totals->n_gaps - TEXT_GAPS_MAX).text);
}

static void put_text_remarks(const struct trace_file *file, struct buffer *out)
{
	const Tracedd__Header *header = file->header;
	for (size_t i = 0; i < header->n_firings; i++) {
		const Tracedd__Firing *firing = header->firings[i];
		char victim[512] = "";
		if (firing->victim_tid)
			snprintf(victim, sizeof(victim), " (%s, thread %d%s%s)",
				 firing->victim_comm, firing->victim_tid,
				 *firing_owner(firing) ? ", " : "", firing_owner(firing));
		put_row(out, i ? "" : "Fired", "%s %s%s%s%s", format_wall(file, firing->ts_ns).text,
			firing->rule, *firing->detail ? ": " : "", firing->detail, victim);
	}
	for (size_t i = 0; i < header->n_sensitive; i++)
		put_row(out, i ? "" : "Sensitive", "%s", header->sensitive[i]);
	for (size_t i = 0; i < header->n_notes; i++)
		put_row(out, i ? "" : "Notes", "%s", header->notes[i]);
	for (size_t i = 0, n = 0; i < catalog_count(file->catalog); i++) {
		const struct event_type *type = catalog_type(file->catalog, i);
		if (type->fallback)
			put_row(out, n++ ? "" : "Fell back", "%s: %s", type->full_name,
				type->fallback);
	}
}

static void put_text_providers(const struct span_providers *spans, struct buffer *out)
{
	for (size_t i = 0; i < spans->n_providers; i++) {
		const struct span_provider *provider = &spans->providers[i];
		put_row(out, i ? "" : "Providers", "%s%s%s: %s spans", provider->name,
			*provider->version ? " " : "", provider->version,
			format_count(provider->n_spans).text);
	}
	if (spans->n_dropped)
		put_row(out, "Dropped", "%s",
			format_counted(spans->n_dropped, "span message").text);
}

static void put_text(const struct trace_file *file, const struct event_counts *counted,
		     struct buffer *out)
{
	const struct trace_totals *totals = &file->totals;
	put_text_origin(file, out);
	put_row(out, "File", "%s, %s%s%s", format_size(totals->size_bytes).text,
		compression_name(file->header), file->truncated ? ", cut short" : "",
		file->n_damaged ? ", damaged" : "");
	put_row(out, "Holds", "%s, %s, %s, %s", format_counted(counted->n_events, "event").text,
		format_counted(totals->n_samples, "sample").text,
		format_counted(totals->n_spans, "span").text,
		format_counted(task_table_count(file->tasks), "task").text);
	if (spec_has_preset(file->header->spec, "stalls"))
		put_row(out, "Stalls",
			"%s of the samples are sleeps; see `report offcpu` and `report evidence`",
			format_count(summary_count_stacks(file, CHUNK_OFF_CPU)).text);
	put_text_losses(file, out);
	put_text_remarks(file, out);
	put_text_providers(&counted->spans, out);

	int width =
		counted->n_counts ? (int)strlen(format_count(counted->counts[0].n_events).text) : 0;
	for (size_t i = 0; i < counted->n_counts; i++)
		put_row(out, i ? "" : "Events", "%*s  %s", width,
			format_count(counted->counts[i].n_events).text, counted->counts[i].name);
}

static int run_info(const struct invocation *call, struct error *err)
{
	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	int r = trace_file_open_machine(call->operands[0], invocation_option(call, "machine"),
					&file, err);
	if (r < 0)
		return r;
	trace_file_warn(file, call->operands[0]);

	_cleanup_(event_counts_deinit) struct event_counts counted = { 0 };
	r = event_counts_load(&counted, file, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer out = { 0 };
	(call->json ? put_json : put_text)(file, &counted, &out);
	r = command_print(&out, err);
	if (r >= 0 && file->n_damaged)
		return error_say(err, -EBADMSG,
				 "%s is damaged; `tracectl cut` copies its sound parts",
				 call->operands[0]);
	return r;
}

const struct command command_info = {
	.name = "info",
	.operands = "FILE",
	.help = "Check a trace and say what it holds",
	.min_operands = 1,
	.max_operands = 1,
	.options = { machine_options },
	.run = run_info,
};
