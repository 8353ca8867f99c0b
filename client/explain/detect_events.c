/* For a sleep without a recorded stack: what the events of other presets say of how it ended. */
#include "client/explain/detector.h"
#include "client/explain/wait_context.h"
#include "common/base/quantity.h"
#include "common/base/text.h"

/* Whether events of these kinds were being recorded. An import describes more than it holds. */
static bool was_recorded(const struct part *part, const struct wait_context *context,
			 uint32_t kinds)
{
	const struct model *model = part->timeline->model;
	return context->kinds_seen & kinds ||
	       (model_knows(model, kinds) && !text_equal(model->file->header->reason, "import"));
}

static void claim_request(struct part *part, const struct wait_context *context)
{
	const struct pair *request = &context->request;
	const struct fact *completion = &context->completion;
	struct finding finding = part_describe_sleep(part, MECHANISM_DISK, CONFIDENCE_LIKELY);
	snprintf(finding.device, sizeof(finding.device), "%u:%u", completion->io.major,
		 completion->io.minor);
	finding_set_object(&finding, "%s", finding.device);

	_cleanup_buffer_ struct buffer what = { 0 };
	fact_describe_request(request->thread ? &request->begin : completion, &what);
	finding_set_blame(&finding, "The %s of a %s woke %s.",
			  completion->io.failed ? "failure" : "completion", buffer_text(&what),
			  part_subject(part));
	if (request->thread) {
		uint64_t queued_ns =
			request->queued_ns ? request->begin.ts_ns - request->queued_ns : 0;
		finding_cite(&finding, "The device took %s over that request.",
			     format_time(pair_ns(request)).text);
		if (queued_ns > step_ns(part->longest) / 10)
			finding_cite(&finding, "It had been queued for %s.",
				     format_time(queued_ns).text);
		if (queued_ns + pair_ns(request) < step_ns(part->longest) / 2) {
			finding.confidence = CONFIDENCE_POSSIBLE;
			finding_cite(
				&finding,
				"The rest of the time passed before it reached the device: behind "
				"other requests, in a device-mapper or RAID layer, or under "
				"io.max.");
		}
	}
	part_claim(part, &finding);
}

static void claim_interrupt(struct part *part, const struct wait_context *context)
{
	const struct interval *block = &part->longest->interval;
	bool is_disk_like = block->state == STATE_UNINTERRUPTIBLE;
	_cleanup_buffer_ struct buffer softirq = { 0 };
	if (context->softirq >= 0)
		adapter_name_softirq(part->timeline->model->adapter, (uint32_t)context->softirq,
				     &softirq);
	bool is_timer = *context->timer || strstr(context->irq, "timer") ||
			strstr(buffer_text(&softirq), "TIMER");

	struct finding finding = part_describe_sleep(
		part, is_timer && !is_disk_like ? MECHANISM_TIMER : MECHANISM_UNKNOWN,
		CONFIDENCE_POSSIBLE);
	finding.cause = is_timer ? "timer" : "interrupt";
	if (*context->timer)
		finding_cite(&finding, "A timer (%s) woke it.", context->timer);
	else if (*context->irq)
		finding_cite(&finding, "The interrupt %s woke it.", context->irq);
	else if (softirq.size)
		finding_cite(&finding, "The %s softirq woke it.", buffer_text(&softirq));
	else
		finding_cite(&finding, "An interrupt woke it: %s.",
			     is_disk_like ? "perhaps the end of disk I/O"
			     : block->waker.context == CONTEXT_SOFTIRQ
				     ? "the network, a device or a timer"
				     : "its own timer, or a device");

	chain_need(part->chain, "see what it was waiting for", "--preset stalls");
	if (is_disk_like && !is_timer && !was_recorded(part, context, FACTS_IO))
		chain_need(part->chain, "see the disk's requests", "--preset io");
	if (is_disk_like)
		part_claim(part, &finding);
	else
		part_claim_as_end(part, &finding, "asleep meanwhile");
}

int detect_from_events(struct part *part, struct error *err)
{
	const struct step *step = part->longest;
	struct model *model = part->timeline->model;
	if (step->sleep || step->interval.open_end || !part_is_notable(part))
		return 0;
	struct wait_context context = { .softirq = -1 };
	if (model_knows(model, FACTS_IO | FACTS_IRQ | FACTS_RECLAIM | FACT_BIT(FACT_TIMER))) {
		int r = wait_context_gather(model, &step->interval, &context, err);
		if (r < 0)
			return r;
	}

	if (context.in_reclaim) {
		struct finding finding =
			part_describe_sleep(part, MECHANISM_RECLAIM, CONFIDENCE_LIKELY);
		part_claim(part, &finding);
	} else if (context.has_completion) {
		claim_request(part, &context);
	} else if (step->interval.waker.context == CONTEXT_UNKNOWN) {
		if (!model_knows(model, FACT_BIT(FACT_WAKE)))
			chain_need(part->chain, "see who woke it", "--preset sched");
	} else if (!step->waker && !part->timeline->evidence->has_preset) {
		claim_interrupt(part, &context);
	}
	return 0;
}
