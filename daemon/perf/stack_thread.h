/*
 * A session's stack thread. A sample needs mappings that other CPUs reported, so this one thread
 * takes every ring's records, puts them in order, resolves them and seals the chunks. Jobs read
 * /proc and open binaries for it. The control thread calls these functions.
 */
#pragma once

#include "daemon/perf/off_cpu.h"
#include "daemon/perf/perf_events.h"
#include "daemon/perf/resolver.h"

/* What the address spaces and the open chunks typically come to. */
#define STACK_THREAD_BUDGET_BYTES (8 * MIB)

struct stack_progress {
	struct resolver_counts resolved;
	uint64_t n_lost, n_throttles, n_mapping_losses, n_unwinder_crashes;
	uint64_t sealed_ns; /* everything before this time is in the sink */
};

struct stack_thread;

/* `off_cpu` may be NULL. It, and all rings, must outlive the thread. */
_must_check_ int stack_thread_new(const struct resolver_setup *setup, struct off_cpu *off_cpu,
				  struct stack_thread **ret, struct error *err);
void stack_thread_free(struct stack_thread *thread);

_must_check_ int stack_thread_add_cpu(struct stack_thread *thread, unsigned cpu,
				      const struct cpu_rings *rings, struct error *err);

/* Mappings have gone unreported for a moment, until now. */
void stack_thread_distrust(struct stack_thread *thread);

/*
 * Has everything up to now put into the sink. Samples that the unwinder does not return in about a
 * tenth of a second go without their callers. False if the thread itself is stuck.
 */
bool stack_thread_flush(struct stack_thread *thread);

/* Puts the waits that were under way at that time into `sink` before returning. */
void stack_thread_put_pending(struct stack_thread *thread, uint64_t ts_ns, struct chunk_sink *sink);

struct stack_progress stack_thread_progress(struct stack_thread *thread);
