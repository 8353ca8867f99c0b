#include "client/explain/classify.h"
#include "client/explain/detector.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

#define ANY N_MECHANISMS

/* In this order, until nothing of the part is left. */
static const struct detector {
	enum spent spent;
	enum mechanism mechanism; /* of the steps, at first sight */
	detector_fn *run;
} detectors[] = {
	{ SPENT_RUNNABLE, MECHANISM_THROTTLED, detect_throttling },
	{ SPENT_RUNNABLE, ANY, detect_steal },
	{ SPENT_RUNNABLE, ANY, detect_cpu_holders },

	{ SPENT_RUNNING, ANY, detect_steal },
	{ SPENT_RUNNING, ANY, detect_kernel_work },
	{ SPENT_RUNNING, ANY, detect_interrupt_time },
	{ SPENT_RUNNING, ANY, detect_running },

	{ SPENT_BLOCKED, MECHANISM_STOPPED, detect_stop },
	{ SPENT_BLOCKED, MECHANISM_FS_FROZEN, detect_frozen },
	{ SPENT_BLOCKED, MECHANISM_MEMORY_THROTTLED, detect_memory_sleep },
	{ SPENT_BLOCKED, MECHANISM_RECLAIM, detect_memory_sleep },
	{ SPENT_BLOCKED, MECHANISM_IO_THROTTLED, detect_io_limit },
	{ SPENT_BLOCKED, MECHANISM_IO_THROTTLED, detect_disk },
	{ SPENT_BLOCKED, MECHANISM_DISK, detect_io_limit },
	{ SPENT_BLOCKED, MECHANISM_DISK, detect_disk },
	{ SPENT_BLOCKED, MECHANISM_DIRTY_THROTTLED, detect_disk },
	{ SPENT_BLOCKED, MECHANISM_PAGE_IN, detect_disk },
	{ SPENT_BLOCKED, MECHANISM_NFS, detect_network },
	{ SPENT_BLOCKED, MECHANISM_NETWORK, detect_packet_loss },
	{ SPENT_BLOCKED, MECHANISM_NETWORK, detect_network },
	{ SPENT_BLOCKED, MECHANISM_REPLY, detect_packet_loss },
	{ SPENT_BLOCKED, MECHANISM_UNKNOWN, detect_from_events },
	{ SPENT_BLOCKED, ANY, detect_waker },
	{ SPENT_BLOCKED, MECHANISM_REPLY, detect_network },
	{ SPENT_BLOCKED, MECHANISM_TIMER, detect_timer },
	{ SPENT_BLOCKED, ANY, detect_unexplained },
};

int detectors_run(struct part *part, struct error *err)
{
	array_foreach(detector, detectors) {
		if (part->left_ns == 0 || detector->spent != part->longest->spent ||
		    (detector->mechanism != ANY && detector->mechanism != part->longest->mechanism))
			continue;
		int r = detector->run(part, err);
		if (r < 0)
			return r;
	}
	return 0;
}

bool part_is_notable(const struct part *part)
{
	return !part->chain->is_shallow &&
	       percent(part->ns, part->chain->stall_ns) >= NOTABLE_PERCENT;
}

const char *part_subject(const struct part *part)
{
	return thread_name(part->thread, part->range.to_ns) ?: "the thread";
}

static struct subject longest_of(const struct part *part)
{
	const struct interval *longest = &part->longest->interval;
	return (struct subject){ part->thread->tid, longest->from_ns, longest->to_ns };
}

void part_claim(struct part *part, struct finding *finding)
{
	if (!finding->longest.to_ns)
		finding->longest = longest_of(part);
	finding->ns = MIN(finding->ns ?: part->left_ns, part->left_ns);
	finding->link = part->link;
	finding->culprit_ns = finding->culprit_ns ?: part->range.to_ns;
	/* What is sure of this thread is only as sure of the stall as the way here. */
	if (part->link->parent)
		finding->confidence = MIN(finding->confidence,
					  MAX(part->link->tie.confidence, CONFIDENCE_LIKELY));
	part->left_ns -= finding->ns;
	findings_add(&part->chain->findings, finding);
}

void part_claim_as_end(struct part *part, struct finding *own, const char *doing)
{
	const struct finding *tie = &part->link->tie;
	if (!part->link->parent) {
		part_claim(part, own);
		return;
	}

	struct finding finding = finding_copy(tie);
	finding_add_evidence(&finding, own);
	sentences_deinit(&own->evidence);

	finding.ns = own->ns;
	finding.culprit = tie->culprit ?: part->thread;
	finding.cause = own->mechanism == MECHANISM_RUNNING ? "running" : "task";
	finding_set_blame(
		&finding, "%s %s, and was %s.",
		thread_describe(finding.culprit, tie->culprit_ns ?: part->range.to_ns).text,
		mechanisms[tie->mechanism].role, doing);
	part_claim(part, &finding);
}

struct finding part_describe_sleep(const struct part *part, enum mechanism mechanism,
				   enum confidence confidence)
{
	const struct evidence *evidence = part->timeline->evidence;
	const struct step *step = part->longest;
	const struct known_function *row = classify_place(part->timeline, step);
	const struct wait_object *object = step_object(part->timeline, step);
	struct finding finding = { mechanism, confidence, .longest = longest_of(part) };

	_cleanup_buffer_ struct buffer text = { 0 };
	if (row && row->object)
		buffer_put_text(&text, row->object);
	else if (object)
		wait_object_describe(&evidence->set, object, &text);
	finding_set_object(&finding, "%s", buffer_text(&text));

	buffer_clear(&text);
	buffer_printf(&text, "%s slept", part_subject(part));
	if (part->n_steps > 1)
		buffer_printf(&text, " %s times", format_count(part->n_steps).text);
	buffer_printf(&text, " for %s", format_time(part->ns).text);
	const char *call =
		step->sleep ? stack_set_text(&evidence->set, step->sleep->syscall) : NULL;
	const char *caller = step->sleep ? known_sleep_caller(evidence, step->sleep->stack) : NULL;
	if (call && caller)
		buffer_printf(&text, " in %s(2), at %s", call, caller);
	else if (call || caller)
		buffer_printf(&text, " in %s", call ?: caller);
	else if (step->interval.state == STATE_UNINTERRUPTIBLE)
		buffer_put_text(&text, ", uninterruptibly");
	finding_cite(&finding, "%s.", buffer_text(&text));
	if (part->steps[part->n_steps - 1].interval.open_end)
		finding_cite(&finding, "The evidence ends before anything wakes it.");
	return finding;
}
