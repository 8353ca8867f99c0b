/* An explanation as text, with its timeline and stacks, and as JSON. */
#include "client/base/table.h"
#include "client/explain/explanation.h"
#include "client/model/names_json.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define STACK_FRAMES_SHOWN 12
#define FINDINGS_SHOWN 6
#define MARKS "#-." /* by enum spent */

struct lane_text {
	char text[ACTIVITY_COLUMNS + 1];
};

/* A mark for what the thread mostly did in each column, and a space where that is not known. */
static struct lane_text draw_lane(const struct activity *activity)
{
	struct lane_text source = { 0 };
	for (size_t i = 0; i < ACTIVITY_COLUMNS; i++) {
		uint64_t most_ns = 0;
		source.text[i] = ' ';
		for (enum spent spent = 0; spent < N_SPENT; spent++) {
			if (activity->columns_ns[i][spent] > most_ns) {
				most_ns = activity->columns_ns[i][spent];
				source.text[i] = MARKS[spent];
			}
		}
	}
	return source;
}

static void put_lane(struct table *table, const struct activity *activity)
{
	char framed[ACTIVITY_COLUMNS + 3];
	snprintf(framed, sizeof(framed), "|%s|", draw_lane(activity).text);
	table_text(table, thread_name(activity->thread, activity->range.to_ns));
	table_id(table, activity->thread->tid);
	table_text(table, framed);
}

static void put_timeline(const struct explanation *why, const struct trace_file *file,
			 struct buffer *out)
{
	struct time_range range = why->stall.range;
	struct wall_text start = format_wall(file, range.from_ns);
	char length[40], axis[128];
	snprintf(length, sizeof(length), "+%s", format_time(range.to_ns - range.from_ns).text);
	snprintf(axis, sizeof(axis), "%s%*s", start.text,
		 ACTIVITY_COLUMNS + 2 - (int)strlen(start.text), length);

	const struct column columns[] = { { "", NULL, true }, { "TID" }, { axis, NULL, true } };
	struct table table;
	buffer_put_text(out, "\n");
	table_begin(&table, columns, ARRAY_SIZE(columns), NULL, NULL, out);
	for (size_t i = 0; i < why->n_links; i++)
		put_lane(&table, &why->links[i].activity);
	for (size_t i = 0; i < why->n_rivals; i++)
		put_lane(&table, &why->rivals[i]);
	table_text(&table, "");
	table_text(&table, "");
	table_text(&table, " # running   - waiting for a CPU   . blocked");
	table_end(&table);
}

/* The frame at `*at`, which moves on. False at the end. */
static bool next_frame(const struct buffer *stack, size_t *at, struct fact_text *ret)
{
	if (stack->failed || *at >= stack->size)
		return false;
	const char *frame = (const char *)stack->data + *at;
	const char *end = memchr(frame, '\n', stack->size - *at);
	*ret = (struct fact_text){ frame, end ? (size_t)(end - frame) : stack->size - *at };
	*at += ret->size + 1;
	return true;
}

static bool is_routine(struct fact_text frame)
{
	char name[128];
	snprintf(name, sizeof(name), "%.*s", (int)frame.size, frame.bytes);
	return known_as_routine(name);
}

/* What stands for the frames from `at` on. */
static struct fact_text rest_of(const struct buffer *stack, size_t at)
{
	bool is_cut =
		memmem(stack->data + at, stack->size - at, STACK_CUT_NAME, strlen(STACK_CUT_NAME));
	const char *text = is_cut ? "... " STACK_CUT_NAME : "...";
	return (struct fact_text){ text, strlen(text) };
}

static void put_stack(const char *name, const char *doing, const struct buffer *stack,
		      struct buffer *out)
{
	name = name ?: "the thread";
	struct fact_text frame;
	for (size_t at = 0, n = 0; n <= STACK_FRAMES_SHOWN && next_frame(stack, &at, &frame);) {
		if (is_routine(frame))
			continue;
		if (n == 0) {
			buffer_put_text(out, "\n");
			text_put_escaped(out, name, strlen(name));
			buffer_printf(out, " %s:\n", doing);
		}
		if (n++ == STACK_FRAMES_SHOWN)
			frame = rest_of(stack, at - frame.size - 1);
		buffer_put_text(out, "    ");
		text_put_escaped(out, frame.bytes, frame.size);
		buffer_put_text(out, "\n");
	}
}

/* One row for each finding that matters, and under the first its further evidence. */
static void put_findings_text(const struct explanation *why, struct buffer *out)
{
	const struct findings *findings = &why->chain.findings;
	buffer_put_text(out, "\n");
	for (const struct finding *finding = findings->items;
	     finding < findings->items + MIN(findings->n_items, FINDINGS_SHOWN); finding++) {
		unsigned share = percent(finding->ns, why->chain.stall_ns);
		if (share < 2 && finding != why->verdict)
			continue;
		char lead[64];
		int width =
			snprintf(lead, sizeof(lead), "%4u%%  %-16s  %-8s  ", share,
				 mechanisms[finding->mechanism].name,
				 confidence_names[finding == why->verdict ? why->confidence
									  : finding->confidence]);
		struct sentences shown = finding->evidence;
		if (finding != why->verdict)
			shown.n_items = MIN(shown.n_items, 1);

		size_t start = out->size;
		char indent[sizeof(lead)];
		snprintf(indent, sizeof(indent), "%*s", width, "");
		sentences_put_text(&shown, indent, out);
		if (shown.n_items == 0)
			buffer_printf(out, "%s\n", indent);
		if (!out->failed)
			memcpy(out->data + start, lead, (size_t)width);
	}
}

static void put_paragraph(const struct sentences *sentences, struct buffer *out)
{
	buffer_put_text(out, sentences->n_items ? "\n" : "");
	sentences_put_text(sentences, "", out);
}

static void add_advice(const struct explanation *why, struct sentences *to)
{
	if (why->advice.size)
		sentences_add(to, "To fix it: %.*s.", (int)why->advice.size, why->advice.data);
}

static void add_all(const struct sentences *from, struct sentences *to)
{
	for (size_t i = 0; i < from->n_items; i++)
		sentences_add(to, "%s", from->items[i].text);
}

void explanation_put_text(const struct explanation *why, const struct trace_file *file,
			  struct buffer *out)
{
	_cleanup_(sentences_deinit) struct sentences next_steps = { 0 }, details = { 0 };
	sentences_put_text(&why->headline, "", out);
	if (why->verdict)
		put_findings_text(why, out);
	add_advice(why, &next_steps);
	add_all(&why->chain.need_sentences, &next_steps);
	put_paragraph(&next_steps, out);
	if (!why->verdict)
		return;

	sentences_add(&details, "%s The thread is %s.", why->stall.chosen_as,
		      thread_describe(why->stall.thread, why->stall.range.to_ns).text);
	add_all(&why->story, &details);
	put_paragraph(&details, out);
	if (activity_known_ns(&why->links[0].activity) == 0)
		return;

	put_timeline(why, file, out);
	items_foreach(link, why->links, why->n_links) {
		const char *name = thread_name(link->activity.thread, link->activity.range.to_ns);
		put_stack(name, "slept in", &link->stack, out);
		put_stack(name, "was woken from", &link->waker_stack, out);
		put_stack(name, "was most often in", &link->hot_stack, out);
		const struct holder *holder = &link->link->holders.culprit;
		if (holder->thread)
			put_stack(thread_name(holder->thread, holder->last_ns), "was most often in",
				  &link->holder_stack, out);
	}
}

static void put_who(struct json *json, const struct thread *thread, uint64_t ts_ns)
{
	json_int(json, "tid", thread->tid);
	if (thread_pid(thread))
		json_int(json, "pid", thread_pid(thread));
	else
		json_null(json, "pid");
	json_string(json, "comm", thread_name(thread, ts_ns));
	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(thread->task, ts_ns, &storage);
	names_put_json(&names, thread_container_pid(thread), json);
}

static void put_activity(struct json *json, const struct activity *activity)
{
	put_who(json, activity->thread, activity->range.to_ns);
	json_uint(json, "from_ns", activity->range.from_ns);
	json_uint(json, "to_ns", activity->range.to_ns);
	json_uint(json, "running_ns", activity->spent_ns[SPENT_RUNNING]);
	json_uint(json, "runnable_ns", activity->spent_ns[SPENT_RUNNABLE]);
	json_uint(json, "blocked_ns", activity->spent_ns[SPENT_BLOCKED]);
	json_uint(json, "unknown_ns",
		  clock_minus(activity->range.to_ns - activity->range.from_ns,
			      activity_known_ns(activity)));
	json_string(json, "timeline", draw_lane(activity).text);
}

static void put_frames(struct json *json, const char *key, const struct buffer *stack)
{
	struct fact_text frame;
	json_array(json, key);
	for (size_t at = 0; next_frame(stack, &at, &frame);)
		json_text(json, NULL, frame.bytes, frame.size);
	json_array_end(json);
}

static void put_link(struct json *json, const struct shown_link *link)
{
	const struct holders *holders = &link->link->holders;
	json_object(json, NULL);
	put_activity(json, &link->activity);
	json_uint(json, "cpu_idle_ns", holders->idle_ns);
	json_array(json, "holders");
	for (size_t i = 0; i < holders->n_top; i++) {
		const struct holder *holder = &holders->top[i];
		json_object(json, NULL);
		put_who(json, holder->thread, holder->last_ns);
		json_uint(json, "held_ns", holder->held_ns);
		json_bool(json, "realtime", holder->realtime);
		json_object_end(json);
	}
	json_array_end(json);
	put_frames(json, "stack", &link->stack);
	put_frames(json, "waker_stack", &link->waker_stack);
	put_frames(json, "running_stack", &link->hot_stack);
	put_frames(json, "holder_stack", &link->holder_stack);
	json_object_end(json);
}

static void put_finding(struct json *json, const struct finding *finding,
			enum confidence confidence)
{
	json_string(json, "mechanism", mechanisms[finding->mechanism].name);
	json_string(json, "confidence", confidence_names[confidence]);
	json_string(json, "object", *finding->object ? finding->object : NULL);
	if (finding->culprit) {
		json_object(json, "culprit");
		put_who(json, finding->culprit, finding->culprit_ns);
		json_object_end(json);
	} else {
		json_null(json, "culprit");
	}
}

static void put_findings_json(const struct explanation *why, struct json *json)
{
	const struct findings *findings = &why->chain.findings;
	json_array(json, "findings");
	for (size_t i = 0; i < findings->n_items; i++) {
		const struct finding *finding = &findings->items[i];
		if (i > 0 && percent(finding->ns, why->chain.stall_ns) == 0)
			continue;
		json_object(json, NULL);
		put_finding(json, finding, i ? finding->confidence : why->confidence);
		json_double(json, "share", (double)finding->ns / (double)why->chain.stall_ns);
		json_int(json, "tid", finding->longest.tid);
		json_uint(json, "from_ns", finding->longest.from_ns);
		json_uint(json, "to_ns", finding->longest.to_ns);
		_cleanup_(sentences_deinit) struct sentences evidence = { 0 };
		add_all(&finding->evidence, &evidence);
		if (*finding->blame)
			sentences_add(&evidence, "%s", finding->blame);
		sentences_put_json(&evidence, json, "evidence");
		json_object_end(json);
	}
	json_array_end(json);
}

static void put_sentences(const struct explanation *why, struct json *json)
{
	_cleanup_(sentences_deinit) struct sentences all = { 0 };
	add_all(&why->headline, &all);
	add_all(&why->story, &all);
	if (why->verdict)
		add_all(&why->verdict->evidence, &all);
	add_advice(why, &all);
	add_all(&why->chain.need_sentences, &all);
	sentences_put_json(&all, json, "sentences");
}

void explanation_put_json(const struct explanation *why, struct json *json)
{
	static const struct finding nothing;
	const struct finding *verdict = why->verdict ?: &nothing;
	json_bool(json, "found", why->verdict);
	if (why->verdict) {
		json_string(json, "chosen_as", why->stall.chosen_as);
		put_activity(json, &why->links[0].activity);
	}
	json_string(json, "cause", verdict->cause ?: mechanisms[verdict->mechanism].cause);
	json_string(json, "device", *verdict->device ? verdict->device : NULL);
	put_finding(json, verdict, why->confidence);
	json_text(json, "summary", why->summary.data, why->summary.size);
	if (why->advice.size)
		json_text(json, "advice", why->advice.data, why->advice.size);
	else
		json_null(json, "advice");
	put_findings_json(why, json);
	json_array(json, "chain");
	for (size_t i = 0; i < why->n_links; i++)
		put_link(json, &why->links[i]);
	json_array_end(json);
	json_array(json, "rivals");
	for (size_t i = 0; i < why->n_rivals; i++) {
		json_object(json, NULL);
		put_activity(json, &why->rivals[i]);
		json_object_end(json);
	}
	json_array_end(json);
	sentences_put_json(&why->chain.needs, json, "needs");
	put_sentences(why, json);
}
