/* Why a thread that could run did not. */
#include "client/explain/advice.h"
#include "client/explain/detector.h"
#include "client/explain/limits.h"
#include "client/explain/samples.h"
#include "client/explain/wait_context.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define STOLEN_PERCENT 30
/* A CPU does not idle this long with a thread that it may run. */
#define TELLING_IDLE_NS (500 * NS_PER_US)
#define TELLING_IDLE_PERCENT 5

static void blame_quota(const struct part *part, const char *cgroup, struct finding *finding)
{
	finding->culprit = part->thread;
	finding_set_object(finding, "%s", cgroup);
	struct bracket readings =
		bracket_of(series_find(&part->timeline->evidence->cgroups, cgroup), part->range);
	const Tracedd__CgroupReading *lowest = NULL;
	for (const struct reading *item = readings.first; item && item <= readings.last; item++)
		if (item->cgroup->cpu_quota_ns &&
		    (!lowest || item->cgroup->cpu_quota_ns < lowest->cpu_quota_ns))
			lowest = item->cgroup;
	if (!lowest)
		return;
	struct quota_text quota = advice_quota(cgroup, part->thread, part->range.to_ns,
					       lowest->cpu_quota_ns, lowest->cpu_period_ns);
	text_copy(finding->setting, sizeof(finding->setting), quota.text);
	finding_set_blame(finding, "That cgroup may use %s in each %s (%s).",
			  format_time(lowest->cpu_quota_ns).text,
			  format_time(lowest->cpu_period_ns).text, quota.text);
}

int detect_throttling(struct part *part, struct error *err)
{
	struct finding finding = { MECHANISM_THROTTLED, CONFIDENCE_CERTAIN };
	/* Clipping may have left too little of a step to find its throttle by. */
	struct step whole = *part->longest;
	whole.interval.from_ns = whole.interval.extent.from_ns;
	whole.interval.to_ns = whole.interval.extent.to_ns;
	blame_quota(part, limits_cpu_throttled(part->timeline, &whole).cgroup ?: "", &finding);
	finding_cite(&finding, "The kernel throttled %s %s %s, for %s in all.", part_subject(part),
		     format_count(part->n_steps).text, part->n_steps == 1 ? "time" : "times",
		     format_time(part->ns).text);
	part_claim(part, &finding);
	return 0;
}

int detect_steal(struct part *part, struct error *err)
{
	int cpu = part->longest->interval.cpu;
	struct bracket times = bracket_of(
		series_of_cpu(&part->timeline->evidence->cpus, (unsigned)cpu), part->range);
	uint64_t stolen_ns = bracket_rise(times, cpu->steal_ns);
	if (cpu < 0 || percent(stolen_ns, range_ns(part->range)) < STOLEN_PERCENT ||
	    percent(stolen_ns, bracket_ns(times)) < STOLEN_PERCENT / 2)
		return 0;

	/* The theft is spread over all that the thread did meanwhile. */
	unsigned share = MIN(100, percent(stolen_ns, range_ns(part->range)));
	struct finding finding = { MECHANISM_STEAL, CONFIDENCE_LIKELY, part->ns / 100 * share + 1 };
	finding_set_object(&finding, "CPU %d", cpu);
	finding_cite(&finding, "The steal time of CPU %d rose by %s in %s.", cpu,
		     format_time(stolen_ns).text, format_time(bracket_ns(times)).text);
	part_claim(part, &finding);
	return 0;
}

/* How often the thread left its CPU while it could run, and later went on there. */
static size_t count_stays(const struct part *part)
{
	size_t n = 0;
	items_foreach(step, part->steps, part->n_steps)
		n += step->interval.preempted && step->interval.cpu == step->interval.queue_cpu;
	return n;
}

/*
 * For a file without the kernel's word on throttling. Nothing else takes a thread off a CPU that
 * then idles, and puts it back there.
 */
static bool infer_throttling(struct part *part, const struct wait_context *context)
{
	const struct holders *holders = &part->link->holders;
	const struct interval *wait = &part->longest->interval;
	bool idled = holders->idle_ns >= TELLING_IDLE_NS &&
		     percent(holders->idle_ns, holders->waited_ns) >= TELLING_IDLE_PERCENT;
	bool is_recorded = part->timeline->evidence->has_preset && !wait->realtime;
	if (is_recorded || holders->top[0].realtime ||
	    !(context->throttled || (idled && 2 * count_stays(part) > part->n_steps)))
		return false;

	bool repeats = context->throttled || count_stays(part) >= 3;
	struct finding finding = { MECHANISM_THROTTLED,
				   repeats ? CONFIDENCE_LIKELY : CONFIDENCE_POSSIBLE };
	blame_quota(part, thread_cgroup(part->thread, part->range.to_ns), &finding);
	if (context->throttled)
		finding_cite(&finding, "The probe on throttle_cfs_rq fired as %s left its CPU.",
			     part_subject(part));
	else
		finding_cite(
			&finding,
			"%s was taken off CPU %d while it could run, the CPU idled for %s, and "
			"the thread then went on there.",
			part_subject(part), holders->cpu, format_time(holders->idle_ns).text);
	if (wait->realtime) {
		finding_set_object(&finding, "real-time threads");
		finding.advice = "make {victim} sleep now and then, or raise the sysctl "
				 "kernel.sched_rt_runtime_us";
	} else if (!context->throttled) {
		chain_need(part->chain, "be sure", "--preset stalls");
	}
	part_claim(part, &finding);
	return true;
}

/* The holder may only have been the task that interrupts came upon, or the one that runs them. */
static void claim_interrupts(struct part *part)
{
	const struct holders *holders = &part->link->holders;
	const struct known_function *handler = NULL;
	struct finding finding = { MECHANISM_INTERRUPTS, CONFIDENCE_CERTAIN };
	items_foreach(holder, holders->top, holders->n_top) {
		struct samples samples;
		size_t n;
		samples_collect(&samples, part->timeline, holder->thread, part->steps,
				part->n_steps);
		const struct known_function *row =
			samples_count(&samples, part->timeline, MECHANISM_INTERRUPTS, &n);
		handler = handler ?: row;
		struct thread_text who = thread_describe(holder->thread, holder->last_ns);
		if (known_as_interrupt_thread(thread_name(holder->thread, holder->last_ns))) {
			finding.ns += holder->held_ns;
			finding_cite(&finding,
				     "%s, which runs interrupts' work, held the CPU for %s.",
				     who.text, format_time(holder->held_ns).text);
		} else if (n >= 2) {
			finding.ns += holder->held_ns / samples.n * n;
			finding_cite(&finding,
				     "%zu of %zu samples of %s, which held the CPU, were in "
				     "interrupts.",
				     n, samples.n, who.text);
		}
	}
	finding_set_object(&finding, "%s", handler ? handler->object : "");
	if (finding.ns)
		part_claim(part, &finding);
}

static void claim_holders(struct part *part)
{
	const struct holders *holders = &part->link->holders;
	const struct holder *top = &holders->culprit;
	struct finding finding = { MECHANISM_CPU, CONFIDENCE_CERTAIN, .culprit = top->thread,
				   .culprit_ns = top->last_ns };
	char where[32] = "its CPU";
	if (holders->one_cpu) {
		snprintf(where, sizeof(where), "CPU %d", holders->cpu);
		finding_set_object(&finding, "%s", where);
	}
	finding_set_blame(&finding, "While %s waited, %s was held by %s for %s (%u%%)%s.",
			  part_subject(part), where,
			  thread_describe(top->thread, top->last_ns).text,
			  format_time(top->held_ns).text, percent(top->held_ns, holders->waited_ns),
			  top->realtime ? " at real-time priority" : "");
	finding_cite(&finding, "%s waited for a CPU %s %s, for %s in all.", part_subject(part),
		     format_count(part->n_steps).text, part->n_steps == 1 ? "time" : "times",
		     format_time(part->ns).text);
	if (holders->n_threads > 1 && *holders->top_unit)
		finding_cite(&finding,
			     "%zu threads ran meanwhile; those of %s had %u%% of the time.",
			     holders->n_threads, holders->top_unit,
			     percent(holders->top_unit_ns, holders->waited_ns));
	if (part->chain->request->file->header->narrowed) {
		finding.confidence = CONFIDENCE_POSSIBLE;
		finding_cite(
			&finding,
			"Others may have run in between: record the whole machine to see them.");
	} else if (!part->timeline->evidence->has_preset && !top->realtime) {
		/* Others fill the time that a throttled thread may not use. */
		finding.confidence = CONFIDENCE_LIKELY;
	}

	struct samples samples;
	size_t n_hot;
	_cleanup_buffer_ struct buffer function = { 0 };
	samples_collect(&samples, part->timeline, top->thread, part->steps, part->n_steps);
	if (2 * part->ns > part->chain->stall_ns)
		part->link->holder_stack =
			samples_hottest(&samples, part->chain, &function, &n_hot);
	part_claim(part, &finding);
}

int detect_cpu_holders(struct part *part, struct error *err)
{
	struct model *model = part->timeline->model;
	struct holders *holders = &part->link->holders;
	struct finding finding = { MECHANISM_CPU, CONFIDENCE_LIKELY };
	if (!part_is_notable(part)) {
		finding_cite(&finding, "%s waited for a CPU for %s.", part_subject(part),
			     format_time(part->ns).text);
		part_claim(part, &finding);
		return 0;
	}

	struct wait_context context = { 0 };
	int r = holders_find(part->timeline, part->steps, part->n_steps, holders, err);
	if (r >= 0 && model_knows(model, FACT_BIT(FACT_THROTTLE)))
		r = wait_context_gather(model, &part->longest->interval, &context, err);
	if (r < 0 || infer_throttling(part, &context))
		return r;

	if (holders->n_top && holders->busy_ns >= holders->idle_ns) {
		claim_interrupts(part);
		claim_holders(part);
		return 0;
	}
	r = detect_interrupt_time(part, err);
	if (holders->idle_ns) {
		finding = (struct finding){ MECHANISM_UNKNOWN, .cause = "idle-cpu" };
		finding_set_blame(
			&finding,
			"CPU %d sat idle for %s while %s could run. It may have been slow to "
			"wake, as when a hypervisor withholds it.",
			holders->cpu, format_time(holders->idle_ns).text, part_subject(part));
		if (!part->timeline->evidence->has_preset)
			chain_need(part->chain, "rule out throttling", "--preset stalls");
	} else {
		finding_cite(&finding, "The trace does not show who had the CPU meanwhile.");
	}
	part_claim(part, &finding);
	return r;
}
