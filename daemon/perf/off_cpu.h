/*
 * A session's share of the BPF programs that record sleeps, for --off-cpu, for --preset stalls, or
 * for both: a slot, and a ring that only its own sleeps go to.
 */
#pragma once

#include "daemon/bpf/stalls.h"
#include "daemon/source/context.h"

struct off_cpu;

/* These are for the control thread. */
uint64_t off_cpu_budget_bytes(const struct source_context *context);
_must_check_ int off_cpu_new(const struct source_context *context, struct off_cpu **ret,
			     struct error *err);
void off_cpu_free(struct off_cpu *off_cpu);
DEFINE_CLEANUP(struct off_cpu *, off_cpu_free);

void off_cpu_enable(struct off_cpu *off_cpu);
/* `with_pending`: the sleeps that have not ended come out with the last ones. */
void off_cpu_disable(struct off_cpu *off_cpu, bool with_pending);

/* Puts a chunk that counts the sleeps skipped since the last call, if there are any. */
void off_cpu_put_skipped(struct off_cpu *off_cpu, uint64_t ts_ns, struct chunk_sink *sink);
uint64_t off_cpu_n_skipped(const struct off_cpu *off_cpu);

/*
 * For the stack thread: appends RECORD_WAIT records to `out`, unless that holds a ringful already.
 * Gives the number of sleeps that were lost since the last call.
 */
uint64_t off_cpu_take(struct off_cpu *off_cpu, uint64_t boot_minus_monotonic_ns,
		      struct buffer *out);
/* For the stack thread: appends the sleeps that were under way and long enough at that time. */
_must_check_ bool off_cpu_take_pending(struct off_cpu *off_cpu, uint64_t ts_ns, struct buffer *out);
