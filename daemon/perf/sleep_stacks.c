#include "daemon/perf/sleep_stacks.h"

/* Among the frames by which an interrupt enters, so many may have other names. */
#define ENTRY_GAP_FRAMES 3

static const char *const tracing[] = { "bpf_", "__traceiter_", NULL };
static const char *const trampolines[] = { "__x86_indirect", "__SCT__", NULL };
static const char *const faults[] = { "handle_mm_fault", NULL };
static const char *const swapping[] = { "do_swap_page", "swapin", NULL };
static const char *const interrupts[] = {
	"sysvec_",	 "common_interrupt", "irq_exit_rcu", "el1_interrupt",
	"el0_interrupt", "el1_irq",	     "el0_irq",	     NULL,
};
static const char *const softirqs[] = { "do_softirq", "handle_softirqs", NULL };
static const char *const receiving[] = { "process_backlog", NULL };
static const char *const sending[] = { "dev_queue_xmit", "_finish_output", NULL };

static bool name_has_any(const char *name, const char *const *words)
{
	while (name && *words && !strstr(name, *words))
		words++;
	return name && *words;
}

/* How many frames reach from the leaf up to the outermost with such a name; 0 if none has. */
static size_t depth_of(const struct kallsyms *symbols, struct addresses kernel,
		       const char *const *words)
{
	while (kernel.n > 0 &&
	       !name_has_any(kallsyms_find(symbols, kernel.items[kernel.n - 1] - 1, NULL), words))
		kernel.n--;
	return kernel.n;
}

/* The same for the innermost run of such frames: a thread may be woken on its way out of another.
 */
static size_t depth_of_first(const struct kallsyms *symbols, struct addresses kernel,
			     const char *const *words)
{
	size_t depth = 0;
	for (size_t i = 0; i < kernel.n && (depth == 0 || i < depth + ENTRY_GAP_FRAMES); i++)
		if (name_has_any(kallsyms_find(symbols, kernel.items[i] - 1, NULL), words))
			depth = i + 1;
	return depth;
}

static struct addresses without_tracing(const struct kallsyms *symbols, struct addresses all)
{
	for (; symbols && all.n > 1; all.items++, all.n--) {
		/* Our program may be newer than the table of names. */
		const char *name = kallsyms_find(symbols, all.items[0], NULL);
		if (name && !name_has_any(name, tracing))
			break;
	}
	return all;
}

struct addresses sleeper_kernel_stack(const struct kallsyms *symbols,
				      const struct perf_record *record,
				      uint64_t room[SLEEP_KERNEL_DEPTH + 1])
{
	struct addresses stack = record->wait.stacks[SLEEPER_KERNEL];
	if (!(record->wait.fixed->flags & SLEEP_LACKS_SCHEDULER))
		return without_tracing(symbols, stack);

	/* Bytes that only look like a call lead to no function's start. */
	uint64_t callee = record->wait.fixed->callee, offset = 0;
	const char *name = kallsyms_find(symbols, callee, &offset);
	if (!name || offset != 0 || name_has_any(name, trampolines))
		return stack;
	room[0] = callee;
	memcpy(room + 1, stack.items, stack.n * sizeof(*room));
	return (struct addresses){ room, stack.n + 1 };
}

bool stack_is_in_file_fault(const struct kallsyms *symbols, struct addresses kernel)
{
	return depth_of(symbols, kernel, faults) > 0 && depth_of(symbols, kernel, swapping) == 0;
}

struct addresses waker_kernel_stack(const struct kallsyms *symbols,
				    const struct perf_record *record, struct stack_sample *sample)
{
	const struct sleep_record *sleep = record->wait.fixed;
	if (sleep->flags & SLEEP_PENDING) {
		sample->waker = WAKER_PENDING;
		return (struct addresses){ 0 };
	}

	struct addresses stack = without_tracing(symbols, record->wait.stacks[WAKER_KERNEL]);
	bool has_names = symbols && stack.n > 0 && kallsyms_find(symbols, stack.items[0], NULL);
	if ((sleep->flags & SLEEP_CONTEXT_IS_UNKNOWN) && !has_names && sleep->waker_tid != 0) {
		sample->waker = WAKER_UNKNOWN;
		return (struct addresses){ 0 };
	}

	size_t interrupt = depth_of_first(symbols, stack, interrupts);
	size_t softirq = depth_of(symbols, stack, softirqs);
	/* The names decide only where the program could not read the preempt count. */
	if (sleep->flags & SLEEP_WOKEN_IN_HARDIRQ)
		sample->waker_context = WAKER_IN_HARDIRQ;
	else if (sleep->flags & SLEEP_WOKEN_IN_SOFTIRQ)
		sample->waker_context = WAKER_IN_SOFTIRQ;
	else if (!(sleep->flags & SLEEP_CONTEXT_IS_UNKNOWN) || (!softirq && !interrupt))
		sample->waker_context = WAKER_IN_TASK;
	else
		sample->waker_context = softirq ? WAKER_IN_SOFTIRQ : WAKER_IN_HARDIRQ;

	/* A packet for this host is received within the call that sends it. */
	size_t received = depth_of(symbols, stack, receiving);
	bool is_local_send = sample->waker_context == WAKER_IN_SOFTIRQ && !interrupt && received &&
			     depth_of(symbols, stack, sending) > softirq;
	if (sleep->waker_tid != 0 && (sample->waker_context == WAKER_IN_TASK || is_local_send)) {
		sample->waker = WAKER_TASK;
		return stack;
	}
	sample->waker = WAKER_INTERRUPT;
	if (interrupt || softirq)
		stack.n = interrupt ?: softirq;
	return stack;
}
