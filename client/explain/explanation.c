#include "client/explain/explanation.h"

#include "client/explain/explanation_step.h"
#include "client/explain/wait_context.h"
#include "client/model/query.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

void explanation_deinit(struct explanation *why)
{
	array_foreach(link, why->links) {
		activity_deinit(&link->activity);
		buffer_deinit(&link->stack);
		buffer_deinit(&link->waker_stack);
		buffer_deinit(&link->hot_stack);
		buffer_deinit(&link->holder_stack);
	}
	array_foreach(rival, why->rivals)
		activity_deinit(rival);
	sentences_deinit(&why->sentences);
	sentences_deinit(&why->needs);
}

/* Whether events of these kinds were being recorded. An import describes more than it holds. */
static bool was_recorded(const struct step *step, const struct wait_context *around, uint32_t kinds)
{
	return around->kinds_seen & kinds ||
	       (model_knows(step->request->model, kinds) &&
		!text_equal(step->request->file->header->reason, "import"));
}

static void tell_disk(const struct step *step, const struct interval *block,
		      const struct wait_context *around)
{
	const struct pair *request = &around->request;
	_cleanup_buffer_ struct buffer what = { 0 };
	fact_describe_request(request->thread ? &request->begin : &around->completion, &what);
	conclude(step, CAUSE_DISK, NULL, 0);
	if (step->decides)
		snprintf(step->why->device, sizeof(step->why->device), "%u:%u",
			 around->completion.io.major, around->completion.io.minor);

	say(step, "It was waiting for the disk: the %s of a %s woke it.",
	    around->completion.io.failed ? "failure" : "completion", buffer_text(&what));
	if (!request->thread)
		return;
	uint64_t queued_ns = request->queued_ns ? request->begin.ts_ns - request->queued_ns : 0;
	if (percent(queued_ns, interval_ns(block)) >= NOTABLE_PERCENT)
		say(step, "That request was queued for %s, and then the device took %s.",
		    format_time(queued_ns).text, format_time(pair_ns(request)).text);
	else
		say(step, "The device took %s over that request.",
		    format_time(pair_ns(request)).text);
	if (queued_ns + pair_ns(request) < interval_ns(block) / 2)
		say(step,
		    "The rest of the time passed before it reached the device: behind other "
		    "requests, in a device-mapper or RAID layer, or under a cgroup's io.max.");
}

static void tell_interrupt(const struct step *step, const struct interval *block,
			   const struct wait_context *around)
{
	bool is_disk_like = block->state == STATE_UNINTERRUPTIBLE;
	_cleanup_buffer_ struct buffer softirq = { 0 };
	if (around->softirq >= 0)
		adapter_name_softirq(step->request->model->adapter, (uint32_t)around->softirq,
				     &softirq);
	bool is_timer = *around->timer || strstr(around->irq, "timer") ||
			strstr(buffer_text(&softirq), "TIMER");
	conclude(step, is_timer ? CAUSE_TIMER : CAUSE_INTERRUPT, block->thread, block->to_ns);

	if (*around->timer)
		say(step, "A timer (%s) woke it.", around->timer);
	else if (*around->irq)
		say(step, "The interrupt %s woke it, on CPU %u.", around->irq, block->waker.cpu);
	else if (softirq.size)
		say(step, "The %s softirq woke it, on CPU %u.", buffer_text(&softirq),
		    block->waker.cpu);
	else if (!is_disk_like && block->waker.context == CONTEXT_HARDIRQ &&
		 was_recorded(step, around, FACTS_IRQ))
		say(step, "An interrupt that no device raised woke it: most likely its own timer.");
	else
		say(step, "An interrupt woke it, on CPU %u: %s.", block->waker.cpu,
		    is_disk_like			      ? "most likely the end of disk I/O"
		    : block->waker.context == CONTEXT_SOFTIRQ ? "the network, a device or a timer"
							      : "its own timer, or a device");

	if (is_disk_like && !is_timer && !was_recorded(step, around, FACTS_IO))
		need(step, "name the disk", "--preset io",
		     "block/block_rq_issue and block/block_rq_complete");
	else if (!is_timer && !was_recorded(step, around, FACTS_IRQ))
		need(step, "name it", "--preset irq -e timer/hrtimer_expire_entry",
		     "interrupt handlers and timers");
}

static void tell_block(const struct step *step, const struct interval *block,
		       const struct wait_context *around, const struct thread *waker)
{
	static const char *const states[] = {
		[STATE_SLEEPING] = "asleep",
		[STATE_UNINTERRUPTIBLE] = "in uninterruptible sleep",
		[STATE_STOPPED] = "stopped",
	};
	const struct activity *activity = &step->link->activity;
	_cleanup_buffer_ struct buffer text = { 0 };
	if (activity->n_intervals[SPENT_BLOCKED] > 1)
		buffer_printf(&text, "In the longest of its %s sleeps, ",
			      format_count(activity->n_intervals[SPENT_BLOCKED]).text);
	buffer_printf(&text, "%s was %s for %s", subject(step),
		      (block->state < ARRAY_SIZE(states) ? states[block->state] : NULL)
			      ?: "blocked",
		      format_time(interval_ns(block)).text);
	if (around->syscall >= 0) {
		buffer_put_text(&text, " in ");
		adapter_name_syscall(step->request->model->adapter, around->syscall, &text);
	}
	if (around->in_reclaim)
		buffer_put_text(&text, " while reclaiming memory");
	if (waker)
		buffer_printf(&text, ", until %s woke it",
			      thread_describe(waker, block->extent.to_ns).text);
	say(step, "%s.", buffer_text(&text));
}

static void tell_no_waker(const struct step *step, const struct interval *block,
			  const struct wait_context *around)
{
	if (block->open_end)
		say(step, "The trace ends, or has a gap, before anything wakes it.");
	else if (was_recorded(step, around, FACT_BIT(FACT_WAKE)) &&
		 model_has_some_cpus(step->request->model))
		say(step, "Its waker ran on a CPU that was not recorded.");
	else
		need(step, "see who woke it", "--preset sched", "sched/sched_waking");
	if (step->link->stack.size == 0 && !block->open_end)
		need(step, "see where it slept", "--off-cpu 10ms", "the stacks of long waits");
}

/* Gives the task that the chain goes on with, if any, in `ret_waker`. */
static int explain_block(const struct step *step, const struct thread **ret_waker,
			 struct error *err)
{
	struct model *model = step->request->model;
	struct link *link = step->link;
	const struct interval *block = &link->activity.longest_block;
	struct wait_context around;
	int r = wait_context_gather(model, block, &around, err);
	if (r >= 0)
		r = profile_wait_stacks(step->request, step->symbolizer, block->thread->tid,
					block->from_ns + interval_ns(block) / 2, &link->stack,
					&link->waker_stack, err);
	if (r < 0)
		return r;

	enum context context = block->open_end ? CONTEXT_UNKNOWN : block->waker.context;
	const struct thread *waker = NULL;
	if (context == CONTEXT_TASK && !around.has_completion &&
	    !(waker = threads_find(&model->threads, block->waker.tid, block->extent.to_ns)))
		return error_no_memory(err);

	tell_block(step, block, &around, waker);
	if (around.has_completion)
		tell_disk(step, block, &around);
	else if (context == CONTEXT_UNKNOWN)
		tell_no_waker(step, block, &around);
	else if (!waker)
		tell_interrupt(step, block, &around);
	else
		conclude(step, CAUSE_TASK, waker, block->extent.to_ns);
	*ret_waker = waker;
	return 0;
}

/* The largest part first. */
static void put_split(const struct activity *activity, struct buffer *out)
{
	static const char *const verbs[N_SPENT] = { "ran for", "waited for a CPU for",
						    "was blocked for" };
	struct activity left = { 0 };
	memcpy(left.spent_ns, activity->spent_ns, sizeof(left.spent_ns));
	for (bool is_first = true; activity_known_ns(&left); is_first = false) {
		enum spent most = activity_mostly(&left);
		left.spent_ns[most] = 0;
		buffer_printf(out, "%s%s %s",
			      is_first			 ? ""
			      : activity_known_ns(&left) ? ", "
							 : " and ",
			      verbs[most], format_time(activity->spent_ns[most]).text);
	}
}

static int add_link(struct step *step, const struct thread *thread, struct time_range range,
		    struct error *err)
{
	struct explanation *why = step->why;
	step->link = &why->links[why->n_links++];
	step->link->activity =
		(struct activity){ .thread = thread, .range = range, .axis = why->stall.range };
	return activities_measure(step->request->model, &step->link->activity, 1, err);
}

/* 1 if the waker's own time is worth explaining; it is then the step's link. */
static int move_to_waker(struct step *step, const struct thread *waker, struct error *err)
{
	const struct interval *block = &step->link->activity.longest_block;
	if (!waker->traced) {
		say(step, "That thread was not traced: record the whole machine to follow it.");
		return 0;
	}
	if (step->why->n_links == CHAIN_LINKS_MAX) {
		say(step, "The chain goes on: try --tid %d --to %s.", waker->tid,
		    format_wall(step->request->file, block->to_ns).text);
		return 0;
	}
	int r = add_link(step, waker, (struct time_range){ block->from_ns, block->to_ns }, err);
	if (r < 0)
		return r;

	const struct activity *activity = &step->link->activity;
	if (activity_known_ns(activity) < interval_ns(block) / 2) {
		say(step, "For most of that time %s %s.", subject(step),
		    waker->since_ns > block->from_ns ? "did not exist yet" : "is not in the trace");
		return 0;
	}
	/* Where it was nearly all one block, the next sentence says so. */
	if (percent(activity->longest_block.thread ? interval_ns(&activity->longest_block) : 0,
		    interval_ns(block)) < 100 - NOTABLE_PERCENT) {
		_cleanup_buffer_ struct buffer split = { 0 };
		put_split(activity, &split);
		say(step, "Meanwhile %s %s.", subject(step), buffer_text(&split));
	}
	return 1;
}

static int explain_part(struct step step, enum spent spent, struct error *err)
{
	while (spent == SPENT_BLOCKED) {
		const struct thread *waker;
		int r = explain_block(&step, &waker, err);
		if (r < 0 || !waker)
			return r;
		r = move_to_waker(&step, waker, err);
		if (r <= 0)
			return r;
		spent = activity_mostly(&step.link->activity);
	}
	return spent == SPENT_RUNNABLE ? explain_waits(&step, err) : explain_running(&step, err);
}

static void tell_stall(const struct step *step)
{
	const struct stall *stall = &step->why->stall;
	const struct activity *activity = &step->link->activity;
	uint64_t stall_ns = stall->range.to_ns - stall->range.from_ns;
	uint64_t unknown_ns = clock_minus(stall_ns, activity_known_ns(activity));

	_cleanup_buffer_ struct buffer split = { 0 };
	put_split(activity, &split);
	say(step, "%s %s %s%s, from %s%s%s.",
	    thread_describe(stall->thread, stall->range.to_ns).text,
	    stall->is_span ? "took" : "stalled for", stall->is_open ? "at least " : "",
	    format_time(stall_ns).text, format_wall(step->request->file, stall->range.from_ns).text,
	    split.size ? ": it " : "", buffer_text(&split));
	if (!model_knows(step->request->model, FACT_BIT(FACT_SWITCH)))
		need(step, "see where that time went", "--preset sched", "sched/sched_switch");
	else if (percent(unknown_ns, stall_ns) >= 1)
		say(step, "The trace does not show what it did for %s of that.",
		    format_time(unknown_ns).text);
}

int explanation_make(struct explanation *why, const struct report_request *request,
		     struct symbolizer *symbolizer, struct error *err)
{
	struct step step = { why, request, symbolizer, .decides = true };
	int r = stall_choose(request, &why->stall, err);
	if (r < 0)
		return r;
	if (!why->stall.thread) {
		if (!model_knows(request->model, FACT_BIT(FACT_SWITCH)))
			need(&step, "find stalls", "--preset sched", "sched/sched_switch");
		else
			say(&step, "No thread within the scope stalled in this trace.");
		return 0;
	}

	r = add_link(&step, why->stall.thread, why->stall.range, err);
	if (r < 0)
		return r;
	tell_stall(&step);

	const struct activity *activity = &step.link->activity;
	uint64_t known_ns = activity_known_ns(activity);
	enum spent most = activity_mostly(activity);
	r = known_ns ? explain_part(step, most, err) : 0;
	step.decides = false;
	for (enum spent spent = 0; spent < N_SPENT && r >= 0; spent++)
		if (spent != most &&
		    percent(activity->spent_ns[spent], known_ns) >= NOTABLE_PERCENT)
			r = explain_part(step, spent, err);
	return r < 0 ? r : activities_measure(request->model, why->rivals, why->n_rivals, err);
}
