#include "client/commands/logged_answer.h"

#include "client/base/sentences.h"
#include "client/base/when.h"
#include "client/commands/stall_sources.h"
#include "client/explain/mechanism.h"
#include "client/model/names_json.h"
#include "client/stalls/folding.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

struct search {
	struct row_filter filter;
	uint64_t oldest_ns;
	struct buffer best; /* packed */
	uint64_t best_score;
};

static int see_row(const struct stall_row *row, void *userdata, struct error *err)
{
	struct search *search = userdata;
	search->oldest_ns = MIN(search->oldest_ns, row->start_ns);

	/* A folded row has the time of its worst stall, and the others lie around that. */
	struct stall_row storm = *row;
	storm.start_ns = clock_minus(row->start_ns, STORM_NS);
	storm.duration_ns += 2 * STORM_NS;
	bool covers = row_filter_has(&search->filter, row);
	uint64_t score = row->duration_ns + (covers ? (uint64_t)INT64_MAX : 0);
	if (score < search->best_score || row->duration_ns < search->filter.min_ns ||
	    !(covers || (row->count > 1 && row_filter_has(&search->filter, &storm))))
		return 0;
	search->best_score = score;
	buffer_clear(&search->best);
	stall_row_pack(row, &search->best);
	return search->best.failed ? error_no_memory(err) : 0;
}

static void tell(const struct stall_row *row, struct history *history, struct sentences *to)
{
	if (row->is_kill)
		sentences_add(to, "At %s, %s was %s.", format_moment(row->start_ns).text,
			      stall_row_victim(row) ?: "a thread", row->summary ?: "killed");
	else
		sentences_add(to, "%s stalled for %s%s at %s (%s, %s): %s.",
			      stall_row_victim(row) ?: "A thread",
			      row->is_ongoing ? "at least " : "",
			      format_time(row->duration_ns).text, format_moment(row->start_ns).text,
			      row->mechanism, row->confidence ?: "possible",
			      row->summary ?: "no more is known");
	sentences_add(to, "This is the row of the stall log, because no trace has that time: %s.",
		      buffer_text(&history->reach));
	if (row->trace)
		sentences_add(to, "It was saved as %s.", row->trace);
	else if (row->not_saved)
		sentences_add(to, "No trace was saved: %s.", row->not_saved);
}

static void put_who(struct json *json, int32_t tid, int32_t pid, const char *comm)
{
	tid ? json_int(json, "tid", tid) : json_null(json, "tid");
	pid ? json_int(json, "pid", pid) : json_null(json, "pid");
	json_string(json, "comm", comm);
}

/* The keys of any `why`, as far as a row can fill them. */
static void put_json(const struct stall_row *row, const struct sentences *sentences,
		     struct buffer *out)
{
	static const char *const lists[] = { "findings", "chain", "rivals", "needs", "notes" };
	const char *cause = mechanisms[MECHANISM_UNKNOWN].cause;
	array_foreach(mechanism, mechanisms)
		if (text_equal(mechanism->name, row->mechanism))
			cause = mechanism->cause;

	struct json json = { .out = out };
	json_object(&json, NULL);
	json_bool(&json, "found", true);
	put_who(&json, row->tid, row->pid, row->comm);
	struct cgroup_names names = stall_row_names(row);
	names_put_json(&names, row->container_pid, &json);
	json_string(&json, "cause", cause);
	json_null(&json, "device");
	json_string(&json, "mechanism", row->mechanism);
	json_string(&json, "confidence", row->confidence);
	json_string(&json, "object", row->object);
	if (stall_row_culprit(row)) {
		json_object(&json, "culprit");
		put_who(&json, 0, 0, row->culprit_comm);
		names = stall_row_culprit_names(row);
		names_put_json(&names, 0, &json);
		json_object_end(&json);
	} else {
		json_null(&json, "culprit");
	}
	json_string(&json, "summary", sentences->n_items ? sentences->items->text : NULL);
	json_null(&json, "advice");
	array_foreach(key, lists) {
		json_array(&json, *key);
		json_array_end(&json);
	}
	sentences_put_json(sentences, &json, "sentences");
	json_object(&json, "row");
	stall_row_put_members(row, &json);
	json_object_end(&json);
	json_object_end(&json);
	json_end_line(&json);
}

static int search_log(struct search *search, struct history *history, struct error *err)
{
	int r = row_filter_init(&search->filter, &history->call, err);
	if (r < 0)
		return r;
	struct time_range *range = &search->filter.scope.range;
	range->from_ns = clock_minus(history->wanted.from_ns, NS_PER_S);
	range->to_ns = MIN(history->wanted.to_ns, INT64_MAX) + NS_PER_S;
	*range = wall_clock_shown(history->host.frame.clock, *range);

	_cleanup_(stall_sources_deinit) struct stall_sources sources = {
		&history->call,
		{ .scope = { TIME_RANGE_ALL, .tid = -1, .pid = -1 } },
		see_row,
		search
	};
	return stall_sources_read_daemon(&sources, err);
}

int logged_answer_print(struct history *history, struct error *err)
{
	struct search search = { .oldest_ns = UINT64_MAX };
	int r = search_log(&search, history, err);
	_cleanup_buffer_ struct buffer packed = search.best, out = { 0 };
	if (r == USAGE_ERROR)
		return r;
	if (r < 0)
		return error_prefix(err, r, "no trace has that time: %s; reading the stall log",
				    buffer_text(&history->reach));
	if (packed.size == 0) {
		bool is_empty = search.oldest_ns == UINT64_MAX;
		return error_say(err, -ERANGE,
				 "no trace has that time, and no such stall was logged: %s; the "
				 "stall log %s%s",
				 buffer_text(&history->reach),
				 is_empty ? "is empty" : "reaches back to ",
				 is_empty ? "" : format_moment(search.oldest_ns).text);
	}

	struct stall_row row;
	stall_row_unpack(packed.data, &row);
	_cleanup_(sentences_deinit) struct sentences sentences = { 0 };
	tell(&row, history, &sentences);
	if (history->call.json)
		put_json(&row, &sentences, &out);
	else
		sentences_put_text(&sentences, "", &out);
	return command_print(&out, err);
}
