/* The ends of a chain that have to do with a CPU: the thread ran, or it waited to. */
#include "client/explain/explanation_step.h"
#include "client/explain/wait_context.h"
#include "client/model/query.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* A CPU does not idle this long with a thread that it may run. */
#define TELLING_IDLE_NS (500 * NS_PER_US)
#define TELLING_IDLE_PERCENT 5

/* Keeps the heaviest of some folded stacks, leaf first. */
static void keep_heaviest(const char *folded, struct buffer *stack)
{
	const char *best = NULL, *best_end = NULL;
	uint64_t most = 0;
	for (const char *line = folded, *end; (end = strchr(line, '\n')); line = end + 1) {
		const char *space = memrchr(line, ' ', (size_t)(end - line));
		uint64_t weight = space ? strtoull(space + 1, NULL, 10) : 0;
		if (weight > most) {
			most = weight;
			best = line;
			best_end = space;
		}
	}
	while (best && best_end > best) {
		const char *separator = memrchr(best, ';', (size_t)(best_end - best));
		const char *frame = separator ? separator + 1 : best;
		buffer_printf(stack, "%.*s\n", (int)(best_end - frame), frame);
		best_end = separator ?: best;
	}
}

/* Where a thread was sampled most during the link's time. */
static int find_hot_stack(const struct step *step, const struct thread *thread,
			  struct buffer *stack, struct error *err)
{
	struct report_request sampled = *step->request;
	sampled.by = BY_DEFAULT;
	sampled.scope = (struct scope){ .range = step->link->activity.range,
					.tid = thread->tid,
					.pid = -1 };
	memset(&sampled.scope.cpus, 0xff, sizeof(sampled.scope.cpus));

	_cleanup_buffer_ struct buffer folded = { 0 };
	int r = profile_folded(&sampled, step->symbolizer, CHUNK_SAMPLES, &folded, err);
	keep_heaviest(buffer_text(&folded), stack);
	return r;
}

static void tell_throttling(const struct step *step, const struct interval *wait,
			    const char *opening)
{
	const struct task *task = wait->thread->task;
	const char *cgroup = task ? task_history_at(&task->cgroups, wait->to_ns) : NULL;
	if (wait->realtime)
		say(step,
		    "%s throttled, as a real-time thread: see the sysctl "
		    "kernel.sched_rt_runtime_us.",
		    opening);
	else
		say(step,
		    "%s throttled: its cgroup%s%s, or one above it, had used up its CPU quota "
		    "(cpu.max, or systemd's CPUQuota=).",
		    opening, cgroup ? " " : "", cgroup ?: "");
}

static void need_throttle_probe(const struct step *step)
{
	need(step, "be sure", "--kprobe throttle_cfs_rq", "throttling has no tracepoint");
}

static void tell_idle(const struct step *step, const struct interval *wait,
		      const struct wait_context *around)
{
	const struct holders *holders = &step->link->holders;
	bool is_sure = around->throttled || wait->preempted;
	conclude(step, is_sure ? CAUSE_THROTTLED : CAUSE_IDLE_CPU, wait->thread, wait->to_ns);

	if (around->throttled)
		say(step, "The probe on throttle_cfs_rq fired as %s left its CPU.", subject(step));
	else
		say(step,
		    "CPU %d sat idle for %s while %s was runnable, so it was not just waiting its "
		    "turn.",
		    holders->cpu, format_time(holders->idle_ns).text, subject(step));
	tell_throttling(step, wait,
			is_sure ? "It was"
				: "Either the CPU was slow to wake, as when a hypervisor withholds "
				  "it, or the thread was");
	if (!is_sure && !wait->realtime)
		need_throttle_probe(step);
}

/* Others fill the time that a throttled thread may not use, and then look like the cause. */
static int suspect_throttling(const struct step *step, const struct interval *wait,
			      struct error *err)
{
	struct model *model = step->request->model;
	if (!wait->preempted || step->link->holders.top[0].realtime ||
	    model_knows(model, FACT_BIT(FACT_THROTTLE)))
		return 0;
	struct holders nearby;
	int r = holders_find_nearby(model, wait, &nearby, err);
	if (r < 0 || nearby.idle_ns < TELLING_IDLE_NS ||
	    percent(nearby.idle_ns, nearby.waited_ns) < TELLING_IDLE_PERCENT)
		return r;

	say(step, "But in its other waits around then, its CPU sat idle for %s of %s.",
	    format_time(nearby.idle_ns).text, format_time(nearby.waited_ns).text);
	tell_throttling(step, wait, "So it was most likely");
	need_throttle_probe(step);
	conclude(step, CAUSE_THROTTLED, wait->thread, wait->to_ns);
	return 0;
}

static void add_rival(const struct step *step, const struct thread *thread)
{
	struct explanation *why = step->why;
	if (why->n_rivals < RIVALS_MAX && thread->traced)
		why->rivals[why->n_rivals++] = (struct activity){ .thread = thread,
								  .range = why->stall.range,
								  .axis = why->stall.range };
}

static void tell_holders(const struct step *step)
{
	const struct holders *holders = &step->link->holders;
	_cleanup_buffer_ struct buffer text = { 0 };
	size_t n_named = 0;
	for (; n_named < MIN(holders->n_top, RIVALS_MAX); n_named++) {
		const struct holder *holder = &holders->top[n_named];
		unsigned share = percent(holder->held_ns, holders->waited_ns);
		if (n_named > 0 && share < NOTABLE_PERCENT / 2)
			break;
		buffer_printf(&text, "%s%s for %s (%u%%)%s", n_named ? ", and by " : "",
			      thread_describe(holder->thread, holder->last_ns).text,
			      format_time(holder->held_ns).text, share,
			      holder->realtime ? " at real-time priority" : "");
		add_rival(step, holder->thread);
	}

	char where[32] = "its CPU";
	if (holders->one_cpu)
		snprintf(where, sizeof(where), "CPU %d", holders->cpu);
	say(step, "While %s waited, %s was held by %s.", subject(step), where, buffer_text(&text));
	if (holders->n_threads > n_named && *holders->top_unit &&
	    percent(holders->top[0].held_ns, holders->top_unit_ns) < 75)
		say(step,
		    "In all, %zu threads took turns there, and those of %s had %u%% of the time.",
		    holders->n_threads, holders->top_unit,
		    percent(holders->top_unit_ns, holders->waited_ns));
}

int explain_waits(const struct step *step, struct error *err)
{
	struct model *model = step->request->model;
	struct holders *holders = &step->link->holders;
	const struct interval *wait = step->link->activity.waits.items;
	struct wait_context around;
	int r = holders_find(model, &step->link->activity, holders, err);
	if (r >= 0)
		r = wait_context_gather(model, wait, &around, err);
	if (r < 0)
		return r;

	bool stayed = wait->preempted && wait->cpu == wait->queue_cpu;
	const struct holder *first = &holders->top[0];
	if (around.throttled ||
	    (holders->idle_ns >= TELLING_IDLE_NS && percent(holders->idle_ns, holders->waited_ns) >=
							    (stayed ? TELLING_IDLE_PERCENT : 50))) {
		tell_idle(step, wait, &around);
	} else if (holders->busy_ns) {
		tell_holders(step);
		conclude(step, CAUSE_CPU, first->thread, first->last_ns);
		r = suspect_throttling(step, wait, err);
		if (r >= 0)
			r = find_hot_stack(step, first->thread, &step->link->holder_stack, err);
	} else if (holders->n_top || around.on_cpu_tid > 0) {
		const struct thread *seen =
			holders->n_top
				? first->thread
				: threads_find(&model->threads, around.on_cpu_tid, wait->to_ns);
		if (!seen)
			return error_no_memory(err);
		say(step,
		    "While %s waited, %s was seen on CPU %d; the trace does not show for how "
		    "long.",
		    subject(step), thread_describe(seen, wait->to_ns).text, holders->cpu);
		conclude(step, CAUSE_CPU, seen, wait->to_ns);
	} else if (holders->idle_ns) {
		say(step, "CPU %d was idle, and took that long to wake up.", holders->cpu);
		conclude(step, CAUSE_IDLE_CPU, NULL, 0);
	} else {
		say(step, "The trace does not show who had the CPU meanwhile.");
	}
	if (step->request->file->header->narrowed)
		say(step, "Others may have run in between: record the whole machine to see them.");
	return r;
}

int explain_running(const struct step *step, struct error *err)
{
	const struct activity *activity = &step->link->activity;
	int r = find_hot_stack(step, activity->thread, &step->link->hot_stack, err);
	if (r < 0)
		return r;

	conclude(step, CAUSE_RUNNING, activity->thread, activity->range.to_ns);
	if (step->decides && step->request->file->totals.n_samples == 0)
		need(step, "see what it was computing", "--sample 99", "stack samples");
	return 0;
}
