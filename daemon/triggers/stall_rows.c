#include "daemon/triggers/stall_rows.h"

#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "daemon/stall_log/stall_log.h"

#define HELD_MAX_NS (15 * NS_PER_S)

/* A stall that caused no trace may yet lie in another's. */
static bool find_trace(const struct stall_rows *rows, struct json_object *row)
{
	struct time_range stall = row_lead(row).range;
	array_foreach(trace, rows->traces)
		if (trace->range.from_ns <= stall.from_ns && stall.to_ns <= trace->range.to_ns)
			row_set_text(row, "trace", trace->id);
	return *row_text(row, "trace");
}

/* Takes the row. */
static void finish(struct stall_rows *rows, struct json_object *row, const char *why_not)
{
	if (!find_trace(rows, row))
		row_set_text(row, "not_saved", why_not);
	if (rows->is_logged)
		stall_log_add(rows->host->context->daemon, row);
	json_object_put(row);
}

static enum verdict fire(struct stall_rows *rows, struct json_object *row)
{
	struct row_stall lead = row_lead(row);
	uint64_t ts_ns = MIN(lead.range.to_ns, rows->host->context->clock->settled_ns);
	struct firing firing = firing_of(rows->rule, ts_ns);
	firing.value_ns = row_number(row, "duration_ns");
	firing.tid = lead.tid;
	firing.pid = (int32_t)row_number(row, "pid");
	text_copy(firing.comm, sizeof(firing.comm), row_text(row, "comm"));
	text_copy(firing.unit, sizeof(firing.unit), row_text(row, "unit"));

	const char *mechanism = row_text(row, "mechanism");
	snprintf(firing.detail, sizeof(firing.detail), "%s: %s", mechanism,
		 row_text(row, "summary"));
	char label[CGROUP_LABEL_BYTES];
	const char *owner = row_owner(row, label);
	firing.kind = text_hash(mechanism, strlen(mechanism)) * 31 +
		      text_hash(owner, strlen(owner)) + lead.is_kill;
	return rows->host->fire(rows->host, &firing);
}

void stall_rows_add(struct stall_rows *rows, struct json_object *row)
{
	char why_not[96];
	/* A kill fires only if its own rule has saved no trace, as within the cooldown of another.
	 */
	if (row_flag(row, "killed") ? find_trace(rows, row)
				    : row_number(row, "duration_ns") < rows->rule->threshold_ns) {
		snprintf(why_not, sizeof(why_not), "it was shorter than the rule's %s",
			 format_time(rows->rule->threshold_ns).text);
		finish(rows, row, why_not);
		return;
	}

	/* A stall that goes on fires once, and once more at its end, which tells who ended it. */
	struct known_stall *known = known_stalls_find(&rows->fired, row_lead(row));
	bool is_longer = known && row_lead(row).range.to_ns > known->stall.range.to_ns;
	if (known && (row_flag(row, "ongoing") || !is_longer)) {
		finish(rows, row, "the rule has fired for it before");
		return;
	}
	(known ?: known_stalls_add(&rows->fired, row_lead(row)))->stall = row_lead(row);

	enum verdict verdict = fire(rows, row);
	bool will_save = verdict == VERDICT_OPENED || verdict == VERDICT_MERGED;
	if (will_save && rows->n_held < HELD_ROWS_MAX)
		rows->held[rows->n_held++] =
			(struct held_row){ row, clock_boot_ns() + HELD_MAX_NS };
	else
		finish(rows, row,
		       will_save		     ? "its trace was not written yet"
		       : verdict == VERDICT_COOLDOWN ? "a like stall was saved within the cooldown"
		       : verdict == VERDICT_CAPPED   ? "the day's traces for its kind are used up"
						     : "the session could save no more");
}

/* Finishes, in their order, the rows that are due by then or whose stalls end in the range. */
static void release(struct stall_rows *rows, uint64_t due_ns, struct time_range range,
		    const char *id, const char *why_not)
{
	size_t n_kept = 0;
	for (size_t i = 0; i < rows->n_held; i++) {
		struct held_row held = rows->held[i];
		if (held.until_ns > due_ns &&
		    !time_range_has(range, row_lead(held.row).range.to_ns - 1)) {
			rows->held[n_kept++] = held;
			continue;
		}
		row_set_text(held.row, "trace", id);
		finish(rows, held.row, why_not);
	}
	rows->n_held = n_kept;
}

void stall_rows_saved(struct stall_rows *rows, const struct save_result *result)
{
	if (result->error) {
		char why_not[256];
		snprintf(why_not, sizeof(why_not), "saving failed: %s", result->error->text);
		release(rows, UINT64_MAX, TIME_RANGE_ALL, NULL, why_not);
		return;
	}
	struct recent_trace *trace = &rows->traces[rows->n_traces++ % RECENT_TRACES];
	trace->range = result->range;
	text_copy(trace->id, sizeof(trace->id), result->id);
	release(rows, 0, result->range, result->id, NULL);
}

void stall_rows_expire(struct stall_rows *rows)
{
	release(rows, clock_boot_ns(), (struct time_range){ 0 }, NULL,
		"its trace was not written yet");
}

void stall_rows_deinit(struct stall_rows *rows)
{
	release(rows, UINT64_MAX, TIME_RANGE_ALL, NULL,
		"the session or the daemon ended before its trace was written");
	known_stalls_deinit(&rows->fired);
}
