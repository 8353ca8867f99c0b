/* The daemon's side of the BPF program that records long waits. */
#pragma once

#include "common/perf/off_cpu_wait.h"
#include "daemon/perf/stack_targets.h"

/* The kernel's maps, and our copy of its ring. */
#define OFF_CPU_BUDGET_BYTES \
	(WAIT_THREADS_MAX * sizeof(struct blocked_thread) + 3 * WAIT_RING_BYTES)

struct off_cpu;

/* These are for the control thread. */
_must_check_ int off_cpu_new(uint64_t min_wait_ns, bool is_narrowed, struct off_cpu **ret,
			     struct error *err);
void off_cpu_free(struct off_cpu *off_cpu);
DEFINE_CLEANUP(struct off_cpu *, off_cpu_free);

_must_check_ int off_cpu_enable(struct off_cpu *off_cpu, const struct stack_targets *targets,
				struct error *err);
void off_cpu_set_cgroups(struct off_cpu *off_cpu, const struct stack_targets *targets);
/* The waits that are long enough by now, but have not ended, come out with the last ones. */
void off_cpu_disable(struct off_cpu *off_cpu);

/*
 * For the stack thread: appends RECORD_WAIT records to `out`, unless that holds a ringful already.
 * Gives the number of waits that were lost since the last call.
 */
uint64_t off_cpu_take(struct off_cpu *off_cpu, uint64_t boot_minus_monotonic_ns,
		      struct buffer *out);
/* For the stack thread: appends the waits that were long enough at that time, and still go on. */
void off_cpu_take_pending(struct off_cpu *off_cpu, uint64_t ts_ns, struct buffer *out);
