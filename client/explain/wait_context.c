#include "client/explain/wait_context.h"

#include <string.h>

#include "client/model/fact_stream.h"
#include "common/base/clock.h"

/* How long before it blocks a thread may have entered the kernel. */
#define LOOK_BACK_NS (200 * NS_PER_MS)
/*
 * Without the events that bracket an interrupt, only nearness ties a wake-up to what came before.
 */
#define SAME_INTERRUPT_NS (20 * NS_PER_MS)
#define THROTTLE_BEFORE_SWITCH_NS (5 * NS_PER_MS)

struct gathering {
	const struct interval *interval;
	struct wait_context *around;
	uint64_t timer_ns;
};

static void keep_text(char to[static PAIR_NAME_BYTES], struct fact_text text)
{
	size_t size = MIN(text.size, PAIR_NAME_BYTES - 1);
	memcpy(to, text.bytes, size);
	to[size] = '\0';
}

static void follow_thread(struct wait_context *around, const struct fact *fact)
{
	if (FACT_BIT(fact->kind) & FACTS_RECLAIM && fact->reclaim.who != RECLAIM_KSWAPD)
		around->in_reclaim = fact->kind == FACT_RECLAIM_BEGIN;
}

static void follow_waker_cpu(struct gathering *gathering, const struct fact *fact)
{
	struct wait_context *around = gathering->around;
	bool leaves =
		fact->kind == FACT_SWITCH ||
		(fact->kind == FACT_SOFTIRQ_EXIT && around->completion.context != CONTEXT_TASK) ||
		(fact->kind == FACT_IRQ_EXIT && around->completion.context == CONTEXT_HARDIRQ);
	around->has_completion &= !leaves;

	if (fact->kind == FACT_IRQ_ENTER) {
		keep_text(around->irq, fact->irq.name);
		around->timer[0] = '\0';
	} else if (fact->kind == FACT_IRQ_EXIT) {
		around->irq[0] = around->timer[0] = '\0';
	} else if (fact->kind == FACT_SOFTIRQ_ENTER) {
		around->softirq = (int)fact->irq.number;
	} else if (fact->kind == FACT_SOFTIRQ_EXIT) {
		around->softirq = -1;
	} else if (fact->kind == FACT_TIMER) {
		keep_text(around->timer, fact->irq.name);
		gathering->timer_ns = fact->ts_ns;
	} else if (fact->kind == FACT_IO_DONE) {
		around->has_completion = true;
		around->completion = *fact;
	}
}

static void follow(struct gathering *gathering, const struct fact *fact)
{
	const struct interval *interval = gathering->interval;
	struct wait_context *around = gathering->around;
	uint64_t from_ns = interval->extent.from_ns;
	int cpu = interval->queue_cpu >= 0 ? interval->queue_cpu : interval->cpu;

	around->kinds_seen |= FACT_BIT(fact->kind);
	if (fact->tid == interval->thread->tid && fact->ts_ns <= from_ns)
		follow_thread(around, fact);
	if ((int)fact->cpu == cpu && fact->kind == FACT_THROTTLE &&
	    fact->tid == interval->thread->tid &&
	    fact->ts_ns + THROTTLE_BEFORE_SWITCH_NS >= from_ns)
		around->throttled = true;
	if (interval->kind == INTERVAL_BLOCK && fact->cpu == interval->waker.cpu)
		follow_waker_cpu(gathering, fact);
}

/* Drops what cannot have been the wake-up's cause. */
static void sift(const struct gathering *gathering)
{
	const struct interval *interval = gathering->interval;
	struct wait_context *around = gathering->around;
	uint64_t recent_ns = clock_minus(interval->extent.to_ns, SAME_INTERRUPT_NS);
	enum context context = interval->open_end ? CONTEXT_UNKNOWN : interval->waker.context;

	around->has_completion &=
		around->completion.context == context && around->completion.ts_ns >= recent_ns;
	/* An idle CPU's interrupts follow one another with no switch between them. */
	if (interval->state != STATE_UNINTERRUPTIBLE && !(around->kinds_seen & FACTS_IRQ))
		around->has_completion &=
			interval->extent.to_ns - around->completion.ts_ns < 50 * NS_PER_US;
	if (context != CONTEXT_HARDIRQ)
		around->irq[0] = '\0';
	if (context != CONTEXT_SOFTIRQ)
		around->softirq = -1;
	if (context != CONTEXT_HARDIRQ || gathering->timer_ns < recent_ns)
		around->timer[0] = '\0';
}

static bool see_request(void *userdata, void *worker, const struct pair *pair)
{
	const struct fact *completion = &((const struct wait_context *)userdata)->completion;
	if (pair->end.cpu == completion->cpu && pair->end.io.sector == completion->io.sector)
		*(struct pair *)worker = *pair;
	return true;
}

static bool finish_request(void *userdata, void *worker)
{
	const struct pair *pair = worker;
	if (pair->thread)
		((struct wait_context *)userdata)->request = *pair;
	return true;
}

int wait_context_gather(struct model *model, const struct interval *interval,
			struct wait_context *around, struct error *err)
{
	*around = (struct wait_context){ .softirq = -1 };
	_cleanup_(fact_stream_freep) struct fact_stream *stream =
		fact_stream_new(model, FACTS_FROM_TO(FACT_SWITCH, FACT_OOM_KILL));
	if (!stream)
		return error_no_memory(err);

	struct gathering gathering = { interval, around };
	struct time_range range = { clock_minus(interval->extent.from_ns, LOOK_BACK_NS),
				    interval->extent.to_ns };
	const struct fact *fact;
	int r = fact_stream_start(stream, range, err);
	while (r >= 0 && (r = fact_stream_next(stream, &fact, err)) > 0)
		follow(&gathering, fact);
	if (r < 0)
		return r;

	sift(&gathering);
	if (!around->has_completion)
		return 0;
	struct time_range moment = { around->completion.ts_ns, around->completion.ts_ns + 1 };
	struct pair_observer observer = { around, sizeof(struct pair), see_request,
					  finish_request };
	return pairs_scan(model, moment, FACTS_IO, &observer, err);
}
