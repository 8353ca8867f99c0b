#include "client/html/page.h"

#include "client/html/charts.h"
#include "client/model/query.h"
#include "client/reports/layout.h"
#include "client/reports/reports.h"
#include "common/base/text.h"

#define THREAD_ROWS_MAX 2000
#define FOLDED_MAX_BYTES (4 * MIB)

/* Made from the files of these names by embed.py. */
extern const char page_html[], page_css[], page_js[], timeline_js[], heat_js[], flame_js[];

static int put_findings(const struct report_request *request, struct error *err)
{
	_cleanup_(sentences_deinit) struct sentences about = { 0 };
	_cleanup_(sentences_deinit) struct sentences findings = { 0 };
	summary_describe(request, &about);
	int r = summary_find(request, &findings, err);
	sentences_put_json(&about, request->json, "about");
	sentences_put_json(&findings, request->json, "findings");
	return r;
}

/* Copies the folded stacks that weigh at least so much. */
static void keep_heavy(const char *folded, uint64_t least, struct buffer *out)
{
	buffer_clear(out);
	for (const char *line = folded, *end; (end = strchr(line, '\n')); line = end + 1) {
		const char *space = memrchr(line, ' ', (size_t)(end - line));
		if (space && strtoull(space + 1, NULL, 10) >= least)
			buffer_put(out, line, (size_t)(end + 1 - line));
	}
}

static int put_stacks(const struct report_request *request, enum chunk_kind kind, const char *key,
		      struct error *err)
{
	struct report_request by_process = *request;
	by_process.by = request->by ?: BY_PROCESS;
	_cleanup_buffer_ struct buffer folded = { 0 };
	_cleanup_buffer_ struct buffer kept = { 0 };
	int r = profile_folded(&by_process, request->symbolizer, kind, &folded, err);
	if (r < 0)
		return r;

	keep_heavy(buffer_text(&folded), 0, &kept);
	for (uint64_t least = 2; kept.size > FOLDED_MAX_BYTES && least; least *= 2) {
		keep_heavy(buffer_text(&folded), least, &kept);
		sentences_add(request->notes, "The flame graph leaves out the lightest stacks.");
	}
	json_string(request->json, key, buffer_text(&kept));
	return folded.failed || kept.failed ? error_no_memory(err) : 0;
}

static int put_data(const struct report_request *outer, const struct explanation *why,
		    struct buffer *out, struct error *err)
{
	_cleanup_(sentences_deinit) struct sentences notes = { 0 };
	struct json json = { .out = out };
	struct report_request request = *outer;
	request.out = out;
	request.json = &json;
	request.notes = &notes;
	request.max_rows = THREAD_ROWS_MAX;

	json_object(&json, NULL);
	json_string(&json, "host", request.file->header->host->hostname);
	uint64_t start_ns = request.scope.range.from_ns;
	json_string(&json, "start", format_wall(request.file, start_ns).text);
	json_string(&json, "date",
		    request.file->n_clocks
			    ? format_rfc3339(trace_file_realtime_ns(request.file, start_ns)).text
			    : NULL);
	json_object(&json, "why");
	explanation_put_json(why, &json);
	json_object_end(&json);

	int r = put_findings(&request, err);
	if (r >= 0)
		r = charts_put_json(&request, &why->stall, err);
	if (r >= 0)
		r = put_stacks(&request, CHUNK_SAMPLES, "samples", err);
	if (r >= 0)
		r = put_stacks(&request, CHUNK_OFF_CPU, "off_cpu", err);
	if (r < 0)
		return r;

	request.by = BY_THREAD;
	json_object(&json, "sched");
	r = report_sched(&request, err);
	json_object_end(&json);
	request_note_limits(&request);
	if (symbolizer_warnings(request.symbolizer)->n_items)
		sentences_add(&notes, "Some frames have no names, since their binaries were not at "
				      "hand. Give them with --symbols DIR.");
	sentences_put_json(&notes, &json, "notes");
	json_object_end(&json);
	return r;
}

int page_make(const struct report_request *request, const struct explanation *why,
	      struct buffer *page, struct error *err)
{
	buffer_printf(page, "%s<style>\n%s</style>\n", page_html, page_css);
	buffer_put_text(page, "<script id=\"data\" type=\"application/json\">");
	int r = put_data(request, why, page, err);
	buffer_printf(page, "</script>\n<script>\n%s%s%s%s</script>\n", page_js, timeline_js,
		      heat_js, flame_js);
	return r >= 0 && page->failed ? error_no_memory(err) : r;
}
