#include "client/html/answers.h"

#include <inttypes.h>

#include "client/stalls/trace_rows.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"

struct answering {
	const struct report_request *request;
	const struct explanation *chief;
	struct cast *cast;
	struct buffer answers_text;
	struct json answers;
	size_t n_answers, n_asked, n_asked_max, n_rows;
};

void cast_deinit(struct cast *cast)
{
	free(cast->members);
}

struct time_range answer_surroundings(const struct explanation *why)
{
	struct time_range range = why->stall.range;
	uint64_t margin_ns = range_ns(range) / 4;
	return (struct time_range){ clock_minus(range.from_ns, margin_ns),
				    range.to_ns + margin_ns };
}

static void cast_add(struct answering *answering, const struct explanation *why,
		     const struct thread *thread)
{
	struct cast *cast = answering->cast;
	if (!array_reserve(cast->members, cast->capacity, cast->n_members + 1))
		answering->answers_text.failed = true;
	else if (thread)
		cast->members[cast->n_members++] =
			(struct cast_member){ thread, answer_surroundings(why) };
}

static void add_answer(struct answering *answering, const struct explanation *why)
{
	struct json *json = &answering->answers;
	json_object(json, NULL);
	explanation_put_json(why, json);
	json_bool(json, "doubtful", why->verdict && why->stall.is_doubtful);
	sentences_put_json(&why->headline, json, "headline");
	sentences_put_json(&why->story, json, "story");
	sentences_put_json(&why->chain.need_sentences, json, "next_steps");
	json_object_end(json);
	answering->n_answers++;

	items_foreach(link, why->links, why->n_links)
		cast_add(answering, why, link->activity.thread);
	items_foreach(rival, why->rivals, why->n_rivals)
		cast_add(answering, why, rival->thread);
	if (why->verdict)
		cast_add(answering, why, why->verdict->culprit);
}

static bool explains(const struct explanation *why, const struct stall_place *place)
{
	struct time_range both = range_overlap(why->stall.range, place->range);
	return why->verdict && !why->stall.is_span && why->stall.thread->tid == place->tid &&
	       2 * range_ns(both) >= range_ns(why->stall.range);
}

/* Asks `why --tid TID --at WHEN`, and adds the answer if it is about that stall. */
static int ask_why(struct answering *answering, const struct stall_place *place, const char *when,
		   struct error *err)
{
	static const struct option_row at_row = { "at" }, min_row = { "min" };
	struct report_request request = *answering->request;
	struct given_option options[] = { { &at_row, when },
					  { &min_row, invocation_option(request.call, "min") } };
	request.call = &(struct invocation){ .options = options, .n_options = ARRAY_SIZE(options) };
	int r = scope_init(&request.scope, request.call, request.file, err);
	if (r < 0)
		return r;
	request.scope.tid = place->tid;

	_cleanup_(explanation_deinit) struct explanation why = { 0 };
	r = explanation_make(&why, &request, err);
	if (r >= 0 && explains(&why, place))
		add_answer(answering, &why);
	return r;
}

static int put_row(const struct stall_row *row, const struct stall_place *place, void *userdata,
		   struct error *err)
{
	struct answering *answering = userdata;
	const struct trace_file *file = answering->request->file;
	struct json *json = answering->request->json;
	if (answering->n_rows++ >= ANSWERS_ROWS_MAX)
		return 0;

	char when[32];
	struct time_range within = range_overlap(place->range, answering->request->scope.range);
	snprintf(when, sizeof(when), "+%" PRIu64 "us",
		 clock_minus(within.from_ns + range_ns(within) / 2, file->start_ns) / NS_PER_US);
	size_t n_before = answering->n_answers;
	bool is_chief = explains(answering->chief, place);
	int r = is_chief || answering->n_asked++ >= answering->n_asked_max
			? 0
			: ask_why(answering, place, when, err);

	json_object(json, NULL);
	stall_row_put_members(row, json);
	json_string(json, "victim", stall_row_victim(row));
	json_uint(json, "from_ns", place->range.from_ns);
	json_uint(json, "to_ns", place->range.to_ns);
	json_string(json, "at", when);
	if (is_chief || answering->n_answers > n_before)
		json_uint(json, "answer", is_chief ? 0 : n_before);
	json_object_end(json);
	return r;
}

static void answering_deinit(struct answering *answering)
{
	buffer_deinit(&answering->answers_text);
}

int answers_put_json(const struct report_request *request, const struct explanation *chief,
		     struct cast *cast, struct error *err)
{
	struct trace_rows_request rows = { request->call, request->scope };
	const char *min = invocation_option(request->call, "min");
	if (min && quantity_parse_time(min, &rows.min_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--min");

	uint64_t n_read =
		MIN(request->file->totals.n_events + 1, 2 * (uint64_t)MODEL_CONTEXT_EVENTS);
	_cleanup_(answering_deinit) struct answering answering = {
		request, chief, cast, .n_asked_max = MIN(ANSWERS_MAX, ANSWERS_EVENTS_MAX / n_read)
	};
	answering.answers.out = &answering.answers_text;
	add_answer(&answering, chief);

	struct json *json = request->json;
	json_array(json, "stalls");
	int r = trace_rows_of_model(request, &rows, put_row, &answering, err);
	json_array_end(json);
	json_uint(json, "all_stalls", answering.n_rows);
	json_uint(json, "min_stall_ns", rows.min_ns ?: STALL_MIN_NS);

	json_array(json, "answers");
	buffer_put(json->out, answering.answers_text.data, answering.answers_text.size);
	json_array_end(json);
	return r >= 0 && answering.answers_text.failed ? error_no_memory(err) : r;
}
