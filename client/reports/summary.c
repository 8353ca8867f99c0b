/* `report summary`: what the file is, and the few things in it that matter most. */
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define FINDINGS_MAX 7
#define FIRINGS_SHOWN 3

int summary_find(const struct report_request *request, struct sentences *findings,
		 struct error *err)
{
	static finder *const finders[] = { sched_find, io_find, irq_find, memory_find, spans_find };
	array_foreach(find, finders) {
		int r = (*find)(request, findings, err);
		if (r < 0)
			return r;
	}
	while (findings->n_items > FINDINGS_MAX)
		free(findings->items[--findings->n_items].text);
	/* The summary says what was lost, also of the kinds of chunk that it has not read. */
	return trace_file_check_others(request->file, request->scope.range, err);
}

static void put_listed(struct buffer *out, const char *item)
{
	buffer_printf(out, "%s%s", out->size ? ", " : "", item);
}

static void describe_selection(const Tracedd__SessionSpec *spec, struct sentences *ret)
{
	_cleanup_buffer_ struct buffer list = { 0 };
	for (size_t i = 0; i < spec->n_presets; i++)
		put_listed(&list, spec->presets[i]);
	for (size_t i = 0; i < spec->n_events; i++)
		put_listed(&list, spec->events[i]->pattern);
	if (spec->sample_hz)
		put_listed(&list, "stack samples");
	if (spec->off_cpu_ns)
		put_listed(&list, "off-CPU stacks");
	if (list.size)
		sentences_add(ret, "Selected: %s.", buffer_text(&list));
}

uint64_t summary_count_stacks(const struct trace_file *file, enum chunk_kind kind)
{
	uint64_t n_stacks = 0;
	for (size_t i = 0; i < file->n_chunks; i++)
		if (file->chunks[i].info.kind == kind)
			n_stacks += file->chunks[i].info.n_events;
	return n_stacks;
}

static void describe_content(const struct trace_file *file, struct sentences *ret)
{
	const Tracedd__Host *host = file->header->host;
	_cleanup_buffer_ struct buffer text = { 0 };
	buffer_printf(&text, "%s from %s", format_time(file->end_ns - file->start_ns).text,
		      format_wall(file, file->start_ns).text);
	if (host && *host->hostname)
		buffer_printf(&text, " on %s", host->hostname);
	if (host && *host->kernel_release)
		buffer_printf(&text, " (Linux %s)", host->kernel_release);
	buffer_printf(&text, ": %s", format_counted(file->totals.n_events, "event").text);
	const struct {
		uint64_t n;
		const char *noun;
	} others[] = {
		{ summary_count_stacks(file, CHUNK_SAMPLES), "sample" },
		{ summary_count_stacks(file, CHUNK_OFF_CPU), "off-CPU stack" },
		{ file->totals.n_spans, "span event" },
	};
	array_foreach(other, others)
		if (other->n)
			buffer_printf(&text, ", %s", format_counted(other->n, other->noun).text);
	sentences_add(ret, "Recorded %s.", buffer_text(&text));
}

static void describe_loss(const struct trace_file *file, struct sentences *ret)
{
	if (file->totals.n_gaps == 0) {
		sentences_add(ret, "Nothing was lost.");
		return;
	}

	_cleanup_buffer_ struct buffer reasons = { 0 };
	uint32_t seen = 0;
	trace_file_foreach_gap(info, file) {
		enum gap_reason reason = info->gap.reason;
		if (!(seen & 1U << reason % 32))
			put_listed(&reasons, gap_reason_name(reason));
		seen |= 1U << reason % 32;
	}
	sentences_add(ret, "Lost %s event%s in %s gap%s (%s).",
		      file->totals.n_lost ? format_count(file->totals.n_lost).text
					  : "an unknown number of",
		      file->totals.n_lost == 1 ? "" : "s", format_count(file->totals.n_gaps).text,
		      file->totals.n_gaps == 1 ? "" : "s", buffer_text(&reasons));
}

static void describe_reason(const struct trace_file *file, struct sentences *ret)
{
	static const struct {
		const char *key, *text;
	} reasons[] = {
		{ "record", "Recorded on request" },
		{ "snapshot", "Saved as a snapshot" },
		{ "rotation", "Saved by rotation" },
		{ "stop", "Saved at a stop" },
		{ "import", "Imported from another tracer" },
		{ "cut", "Cut out of a longer trace" },
		{ "merge", "Merged from several traces" },
	};
	const Tracedd__Header *header = file->header;
	for (size_t i = 0; i < MIN(header->n_firings, FIRINGS_SHOWN); i++) {
		const Tracedd__Firing *firing = header->firings[i];
		char victim[64] = "";
		if (firing->victim_tid > 0)
			snprintf(victim, sizeof(victim), " for %.32s (tid %d)", firing->victim_comm,
				 firing->victim_tid);
		sentences_add(ret, "%s %s fired%s at %s%s%s.",
			      i == 0 ? "Saved because the rule" : "The rule", firing->rule, victim,
			      format_wall(file, firing->ts_ns).text, *firing->detail ? ": " : "",
			      firing->detail);
	}
	if (header->n_firings > FIRINGS_SHOWN)
		sentences_add(ret, "Rules fired %s.",
			      format_counted(header->n_firings - FIRINGS_SHOWN, "more time").text);

	const char *session = header->spec->name;
	array_foreach(reason, reasons)
		if (header->n_firings == 0 && text_equal(header->reason, reason->key))
			sentences_add(ret, "%s%s%s.", reason->text,
				      *session ? ", from the session " : "", session);
}

void summary_describe(const struct report_request *request, struct sentences *ret)
{
	const struct trace_file *file = request->file;
	describe_content(file, ret);
	describe_selection(file->header->spec, ret);
	describe_loss(file, ret);
	describe_reason(file, ret);
	for (size_t i = 0; i < file->header->n_notes; i++)
		sentences_add(ret, "%s", file->header->notes[i]);
}

static void put_facts(const struct trace_file *file, struct json *json)
{
	json_uint(json, "events", file->totals.n_events);
	json_uint(json, "samples", file->totals.n_samples);
	json_uint(json, "lost", file->totals.n_lost);
	json_uint(json, "gaps", file->totals.n_gaps);
	json_string(json, "reason", file->header->reason);
	json_array(json, "firings");
	for (size_t i = 0; i < file->header->n_firings; i++) {
		const Tracedd__Firing *firing = file->header->firings[i];
		json_object(json, NULL);
		json_uint(json, "ts_ns", firing->ts_ns);
		json_string(json, "rule", firing->rule);
		json_string(json, "detail", firing->detail);
		json_object_end(json);
	}
	json_array_end(json);
}

int report_summary(const struct report_request *request, struct error *err)
{
	_cleanup_(sentences_deinit) struct sentences about = { 0 };
	_cleanup_(sentences_deinit) struct sentences findings = { 0 };
	summary_describe(request, &about);
	int r = summary_find(request, &findings, err);
	if (r < 0)
		return r;

	if (request->json) {
		put_facts(request->file, request->json);
		sentences_put_json(&about, request->json, "about");
		sentences_put_json(&findings, request->json, "findings");
		return 0;
	}
	sentences_put_text(&about, "", request->out);
	if (findings.n_items == 0)
		return 0;
	buffer_put_text(request->out, "\nFindings\n");
	sentences_put_text(&findings, "- ", request->out);
	if (findings.items[0].weight > 0 && model_knows(request->model, FACT_BIT(FACT_SWITCH)))
		buffer_printf(request->out, "\n`tracectl why FILE` explains %s.\n",
			      request->file->header->n_firings ? "what fired the rule"
							       : "the worst stall");
	return 0;
}
