/* What a thread was doing while it had a CPU. */
#include "client/explain/detector.h"
#include "client/explain/limits.h"
#include "client/explain/samples.h"
#include "common/base/quantity.h"

/* The kernel's counts are coarse, and every CPU spends some time on interrupts. */
#define INTERRUPTED_PERCENT 30
/* Naming functions means opening binaries, which a slight run is not worth. */
#define NAMED_PERCENT 20
/* Fewer samples than this may be chance. */
#define SAMPLES_TELLING 3

int detect_kernel_work(struct part *part, struct error *err)
{
	static const enum mechanism sampled[] = { MECHANISM_INTERRUPTS, MECHANISM_RECLAIM,
						  MECHANISM_MEMORY_THROTTLED, MECHANISM_PAGE_IN,
						  MECHANISM_KERNEL_LOCK };
	struct samples samples;
	samples_collect(&samples, part->timeline, part->thread, part->steps, part->n_steps);
	uint64_t whole_ns = part->left_ns;
	array_foreach(mechanism, sampled) {
		size_t n;
		const struct known_function *row =
			samples_count(&samples, part->timeline, *mechanism, &n);
		if (!row)
			continue;
		struct finding finding = { *mechanism,
					   n >= SAMPLES_TELLING ? CONFIDENCE_CERTAIN
								: CONFIDENCE_POSSIBLE,
					   whole_ns / samples.n * n + n };
		finding_set_object(&finding, "%s", row->object ?: "");
		finding_cite(&finding, "%zu of %zu samples of %s were in that work of the kernel.",
			     n, samples.n, part_subject(part));
		if (*mechanism == MECHANISM_RECLAIM || *mechanism == MECHANISM_MEMORY_THROTTLED)
			describe_memory(part, row, &finding);
		part_claim(part, &finding);
	}
	return 0;
}

/* Samples cannot see a handler that runs with interrupts off. */
int detect_interrupt_time(struct part *part, struct error *err)
{
	int cpu = part->longest->interval.cpu;
	struct bracket times = bracket_of(
		series_of_cpu(&part->timeline->evidence->cpus, (unsigned)cpu), part->range);
	struct sample_run run =
		evidence_samples(part->timeline->evidence, part->thread->tid, part->range);
	uint64_t handling_ns = bracket_rise(times, cpu->irq_ns) +
			       (run.n ? 0 : bracket_rise(times, cpu->softirq_ns));
	if (cpu < 0 || percent(handling_ns, bracket_ns(times)) < INTERRUPTED_PERCENT)
		return 0;

	struct finding finding = { MECHANISM_INTERRUPTS, CONFIDENCE_LIKELY, handling_ns };
	finding_cite(&finding, "CPU %d spent %s of %s on interrupts.", cpu,
		     format_time(handling_ns).text, format_time(bracket_ns(times)).text);
	part_claim(part, &finding);
	return 0;
}

int detect_running(struct part *part, struct error *err)
{
	struct finding finding = { MECHANISM_RUNNING, CONFIDENCE_LIKELY, .culprit = part->thread };
	_cleanup_buffer_ struct buffer function = { 0 }, doing = { 0 };
	struct samples samples = { 0 };
	size_t n_hot = 0;
	if (part_is_notable(part) && percent(part->ns, part->chain->stall_ns) >= NAMED_PERCENT) {
		samples_collect(&samples, part->timeline, part->thread, part->steps, part->n_steps);
		part->link->hot_stack = samples_hottest(&samples, part->chain, &function, &n_hot);
	}

	buffer_put_text(&doing, "computing");
	if (n_hot >= 2 && 3 * n_hot >= samples.n) {
		finding.confidence =
			n_hot >= SAMPLES_TELLING ? CONFIDENCE_CERTAIN : CONFIDENCE_LIKELY;
		finding_set_object(&finding, "%s", buffer_text(&function));
		buffer_printf(&doing, " in %s", finding.object);
		finding_cite(&finding, "%s ran for %s, and %zu of %zu samples were in %s.",
			     part_subject(part), format_time(part->ns).text, n_hot, samples.n,
			     finding.object);
	} else {
		finding_cite(&finding, "%s ran for %s.", part_subject(part),
			     format_time(part->ns).text);
	}
	uint64_t merged_ns = 0;
	items_foreach(step, part->steps, part->n_steps)
		merged_ns += step->is_merged ? step_ns(step) : 0;
	if (2 * merged_ns > part->ns && finding.confidence != CONFIDENCE_CERTAIN) {
		finding.confidence = CONFIDENCE_POSSIBLE;
		finding_cite(&finding,
			     "The trace is so busy that steps under %s were merged: these may have "
			     "been short waits.",
			     format_time(part->timeline->shortest_ns).text);
	}
	/* Without samples, reclaim and interrupts look the same as its own work. */
	if (part->chain->request->file->totals.n_samples == 0 &&
	    2 * part->ns > part->chain->stall_ns) {
		finding.confidence = CONFIDENCE_POSSIBLE;
		chain_need(part->chain, "see what it was computing", "--sample 99");
	}
	part_claim_as_end(part, &finding, buffer_text(&doing));
	return 0;
}
