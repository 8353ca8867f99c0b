#include "client/html/timeline_data.h"

#include "client/explain/samples.h"
#include "client/html/stack_table.h"
#include "common/base/text.h"

/* script/trace.js has these numbers too. */
enum shown_state {
	SHOWN_RUNNING,
	SHOWN_WAITING,
	SHOWN_ASLEEP,
	SHOWN_UNINTERRUPTIBLE,
	SHOWN_STOPPED,
	SHOWN_SUMMED,
	SHOWN_OPEN = 8, /* a flag: it lasted at least this long */
};
#define WOKEN_BY_INTERRUPT (-1)

struct writing {
	const struct lanes *lanes;
	struct json *json;
	struct chain namer; /* for stack_put_names() */
	struct stack_table stacks;
	struct id_map stack_numbers; /* the table's number plus one, by the evidence's */
	struct interner details; /* JSON objects */
	bool lacks_details, failed;
};

static void writing_deinit(struct writing *writing)
{
	stack_table_deinit(&writing->stacks);
	id_map_deinit(&writing->stack_numbers);
	interner_deinit(&writing->details);
}

static void put_stack(struct writing *writing, struct json *json, const char *key, uint32_t stack)
{
	uintptr_t known = (uintptr_t)id_map_get(&writing->stack_numbers, stack);
	if (!known && stack) {
		_cleanup_buffer_ struct buffer names = { 0 };
		stack_put_names(&writing->namer, stack, &names);
		known = 1 + (uintptr_t)stack_table_add(&writing->stacks, buffer_text(&names));
		writing->failed |=
			names.failed || !id_map_put(&writing->stack_numbers, stack, (void *)known);
	}
	if (known > 1)
		json_uint(json, key, known - 1);
}

static void put_run_detail(struct writing *writing, const struct interval *run, struct json *json)
{
	struct sample_run samples =
		evidence_samples(writing->namer.timeline->evidence, run->thread->tid,
				 (struct time_range){ run->from_ns, run->to_ns });
	if (samples.n == 0)
		return;
	json_uint(json, "samples", samples.n);
	put_stack(writing, json, "stack", samples.items[samples.n / 2].stack);
}

/* What a short sleep has only borrowed from its like is a guess, and is not shown. */
static void put_wait_detail(struct writing *writing, const struct step *step, struct json *json)
{
	if (step->mechanism == MECHANISM_THROTTLED)
		json_bool(json, "throttled", true);
	if (!step->sleep || step->is_borrowed)
		return;

	const struct stack_set *set = &writing->namer.timeline->evidence->set;
	if (step->sleep->syscall)
		json_string(json, "syscall", stack_set_text(set, step->sleep->syscall));
	if (step->sleep->object) {
		_cleanup_buffer_ struct buffer name = { 0 };
		wait_object_describe(set, stack_set_object(set, step->sleep->object), &name);
		json_string(json, "object", buffer_text(&name));
		writing->failed |= name.failed;
	}
	put_stack(writing, json, "stack", step->sleep->stack);
	put_stack(writing, json, "waker_stack", step->sleep->waker_stack);
}

/* Its number, from 1; or 0 if there is nothing to say, or no room. `step` may be NULL. */
static uint32_t add_detail(struct writing *writing, const struct interval *interval,
			   const struct step *step)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	struct json json = { .out = &text };
	if (interval->kind == INTERVAL_RUN)
		put_run_detail(writing, interval, &json);
	else if (step)
		put_wait_detail(writing, step, &json);
	writing->failed |= text.failed;
	if (text.size == 0)
		return 0;

	const struct interned *item = interner_find(&writing->details, text.data, text.size);
	if (!item && writing->details.size_bytes > TIMELINE_DETAILS_MAX_BYTES) {
		writing->lacks_details = true;
		return 0;
	}
	item = item ?: interner_add(&writing->details, text.data, text.size, NULL);
	writing->failed |= !item;
	return item ? item->id : 0;
}

/* The step of `why` that is this interval; NULL where `why` has merged it with others. */
static const struct step *find_step(const struct track *track, const struct interval *interval)
{
	size_t at = track ? track_find(track, interval->from_ns) : 0;
	if (!track || at == track->n_steps)
		return NULL;
	const struct step *step = &track->steps[at];
	bool is_same = !step->is_merged && step->interval.kind == interval->kind &&
		       step->interval.from_ns <= interval->from_ns;
	return is_same ? step : NULL;
}

/* A tid, WOKEN_BY_INTERRUPT, or 0 if it is not known. */
static int32_t find_waker(const struct interval *sleep, const struct step *step)
{
	if (sleep->kind != INTERVAL_BLOCK || sleep->open_end || sleep->to_ns < sleep->extent.to_ns)
		return 0;
	if (step && step->waker && !step->is_inferred)
		return step->waker->tid;
	if (sleep->waker.context == CONTEXT_TASK)
		return MAX(sleep->waker.tid, 0);
	return sleep->waker.context == CONTEXT_UNKNOWN ? 0 : WOKEN_BY_INTERRUPT;
}

static unsigned shown_state(const struct interval *interval)
{
	bool is_open =
		!interval_is_whole(interval) || interval_ns(interval) < range_ns(interval->extent);
	unsigned flags = is_open ? SHOWN_OPEN : 0;
	if (interval->kind == INTERVAL_RUN)
		return flags | SHOWN_RUNNING;
	if (interval_is_runnable(interval))
		return flags | SHOWN_WAITING;
	if (interval->state == STATE_UNINTERRUPTIBLE)
		return flags | SHOWN_UNINTERRUPTIBLE;
	return flags | (interval->state == STATE_STOPPED ? SHOWN_STOPPED : SHOWN_ASLEEP);
}

static bool is_empty(const struct lane_step *step)
{
	return step->is_sum && !step->spent_ns[SPENT_RUNNING] && !step->spent_ns[SPENT_RUNNABLE] &&
	       !step->spent_ns[SPENT_BLOCKED];
}

/*
 * A step is six numbers: the time since the one before, its length, its state, and then its CPU,
 * waker and detail. A sum has instead the percent of its time in each state.
 */
static void put_steps(struct writing *writing, const struct lane *lane)
{
	struct json *json = writing->json;
	const struct track *track = timeline_track(writing->namer.timeline, lane->thread);
	uint64_t last_ns = writing->lanes->range.from_ns;
	json_array(json, "steps");
	items_foreach(step, lane->steps, lane->n_steps) {
		const struct interval *interval = &step->interval;
		if (is_empty(step))
			continue;
		json_uint(json, NULL, interval->from_ns - last_ns);
		json_uint(json, NULL, interval_ns(interval));
		json_uint(json, NULL, step->is_sum ? SHOWN_SUMMED : shown_state(interval));
		last_ns = interval->to_ns;
		if (step->is_sum) {
			array_foreach(ns, step->spent_ns)
				json_uint(json, NULL, percent(*ns, interval_ns(interval)));
			continue;
		}
		const struct step *known = find_step(track, interval);
		json_int(json, NULL, interval->cpu);
		json_int(json, NULL, find_waker(interval, known));
		json_uint(json, NULL, add_detail(writing, interval, known));
	}
	json_array_end(json);
}

static void put_identity(struct json *json, const struct thread *thread, uint64_t ts_ns)
{
	json_string(json, "comm", thread_name(thread, ts_ns));
	json_string(json, "described", thread_describe(thread, ts_ns).text);
	if (thread_pid(thread))
		json_int(json, "pid", thread_pid(thread));
	for (enum group_by by = BY_UNIT; by < N_GROUP_BY; by++) {
		char room[LABEL_BYTES];
		const char *label = task_label_at(thread->task, by, ts_ns, room);
		if (label)
			json_string(json, group_kinds[by].name, label);
	}
}

/* As in the reports, a step has the name and the labels that its thread had at its end. */
static void put_identities(const struct lane *lane, struct json *json)
{
	const char *last_name = NULL, *last_cgroup = NULL;
	json_array(json, "identities");
	items_foreach(step, lane->steps, lane->n_steps) {
		uint64_t ts_ns = step->interval.to_ns;
		const char *name = thread_name(lane->thread, ts_ns) ?: "";
		const char *cgroup = thread_cgroup(lane->thread, ts_ns);
		if (last_name && text_equal(name, last_name) && text_equal(cgroup, last_cgroup))
			continue;
		json_object(json, NULL);
		json_uint(json, "from_ns", step->interval.from_ns);
		put_identity(json, lane->thread, ts_ns);
		json_object_end(json);
		last_name = name;
		last_cgroup = cgroup;
	}
	json_array_end(json);
}

static void put_threads(struct writing *writing)
{
	struct json *json = writing->json;
	json_array(json, "threads");
	items_foreach(lane, writing->lanes->items, writing->lanes->n_items) {
		json_object(json, NULL);
		json_int(json, "tid", lane->thread->tid);
		put_identities(lane, json);
		put_steps(writing, lane);
		json_object_end(json);
	}
	json_array_end(json);

	json_array(json, "details");
	items_foreach(detail, writing->details.items, writing->details.n_items) {
		json_object(json, NULL);
		buffer_put(json->out, (*detail)->bytes, (*detail)->size);
		json_object_end(json);
	}
	json_array_end(json);
	stack_table_put_json(&writing->stacks, json);
	json_bool(json, "lacks_details", writing->lacks_details || writing->stacks.is_full);
}

static void put_cpus(const struct lanes *lanes, struct json *json)
{
	const struct model *model = lanes->request->model;
	json_uint(json, "bin_ns", lanes->bin_ns);
	json_array(json, "cpus");
	items_foreach(source, model->sources, model->n_sources) {
		if (!cpu_set_has(&lanes->request->scope.cpus, source->cpu) ||
		    (source > model->sources && source[-1].cpu == source->cpu))
			continue;
		json_object(json, NULL);
		json_uint(json, "cpu", source->cpu);
		json_array(json, "summed_percent");
		for (size_t i = 0; lanes->summed_run_ns && i < LANES_CPU_BINS; i++)
			json_uint(json, NULL,
				  percent(lanes->summed_run_ns[source->cpu][i], lanes->bin_ns));
		json_array_end(json);
		json_object_end(json);
	}
	json_array_end(json);
}

static void put_gaps(const struct lanes *lanes, struct json *json)
{
	size_t n_gaps = 0;
	json_array(json, "gaps");
	trace_file_foreach_gap(info, lanes->request->file) {
		if (info->kind != CHUNK_FTRACE || info->gap.tid ||
		    !time_range_touches(lanes->range, info->gap.from_ns, info->gap.to_ns) ||
		    n_gaps++ >= TIMELINE_GAPS_MAX)
			continue;
		json_object(json, NULL);
		json_int(json, "cpu", info->cpu);
		json_uint(json, "from_ns", MAX(info->gap.from_ns, lanes->range.from_ns));
		json_uint(json, "to_ns", MIN(info->gap.to_ns, lanes->range.to_ns));
		json_string(json, "reason", gap_reason_name(info->gap.reason));
		json_object_end(json);
	}
	json_array_end(json);
	json_uint(json, "all_gaps", n_gaps);
}

struct kept_span {
	const struct thread *thread;
	struct time_range range;
	bool is_in_scope, unfinished;
	struct span_label label;
	char name[SPAN_NAME_MAX + 1];
};

static int compare_spans(const void *left, const void *right)
{
	const struct kept_span *a = left, *b = right;
	if (a->is_in_scope != b->is_in_scope)
		return COMPARE(b->is_in_scope, a->is_in_scope);
	if (range_ns(a->range) != range_ns(b->range))
		return COMPARE(range_ns(b->range), range_ns(a->range));
	return COMPARE(a->range.from_ns, b->range.from_ns) ?: strcmp(a->label.text, b->label.text);
}

static const struct top_n_rule spans_rule = { sizeof(struct kept_span), TIMELINE_SPANS_MAX,
					      compare_spans };

struct span_choice {
	const struct lanes *lanes;
	struct top_n longest;
	uint64_t n_spans;
};

static int offer_span(const struct span *span, void *userdata)
{
	struct span_choice *choice = userdata;
	const struct report_request *request = choice->lanes->request;
	if (!span_has_duration(span) || span->end_ns < span->start_ns ||
	    !time_range_touches(choice->lanes->range, span->start_ns, span->end_ns))
		return 0;
	struct kept_span kept = {
		.thread = threads_find(&request->model->threads, span->tid ?: span->pid,
				       span->start_ns),
		.range = { span->start_ns, span->end_ns },
		.unfinished = span->unfinished,
		.label = span_label(span),
	};
	if (!kept.thread)
		return -ENOMEM;
	kept.is_in_scope = scope_has_thread(&request->scope, kept.thread, span->start_ns);
	text_copy(kept.name, sizeof(kept.name), span->name);
	choice->n_spans++;
	return top_n_offer(&choice->longest, &spans_rule, &kept) ? 0 : -ENOMEM;
}

static int put_spans(const struct lanes *lanes, struct json *json, struct error *err)
{
	struct span_choice choice = { lanes };
	int r = spans_visit(lanes->request->file, offer_span, &choice, err);
	top_n_sort(&choice.longest, &spans_rule);
	const struct kept_span *spans = choice.longest.items;
	json_uint(json, "all_spans", choice.n_spans);
	json_array(json, "spans");
	items_foreach(span, spans, choice.longest.n_items) {
		json_object(json, NULL);
		json_int(json, "tid", span->thread->tid);
		json_string(json, "comm", thread_name(span->thread, span->range.from_ns));
		json_string(json, "name", span->name);
		json_string(json, "id", span->label.text);
		json_uint(json, "from_ns", span->range.from_ns);
		json_uint(json, "to_ns", span->range.to_ns);
		if (span->unfinished)
			json_bool(json, "unfinished", true);
		json_object_end(json);
	}
	json_array_end(json);
	top_n_deinit(&choice.longest);
	return r;
}

int timeline_data_put_json(const struct lanes *lanes, struct timeline *known, struct error *err)
{
	struct json *json = lanes->request->json;
	_cleanup_(writing_deinit) struct writing writing = { lanes, json };
	writing.namer = (struct chain){ lanes->request, known };
	json_object(json, "timeline");
	json_uint(json, "from_ns", lanes->range.from_ns);
	json_uint(json, "to_ns", lanes->range.to_ns);
	json_uint(json, "all_steps", lanes->n_intervals);
	json_uint(json, "kept_steps", lanes->n_kept);
	json_uint(json, "threads_left_out", lanes->n_left_out);
	put_threads(&writing);
	put_cpus(lanes, json);
	put_gaps(lanes, json);
	int r = put_spans(lanes, json, err);
	json_object_end(json);
	return r >= 0 && (writing.failed || known->failed) ? error_no_memory(err) : r;
}
