/*
 * A session's perf events. On each CPU, each target (the CPU itself, a cgroup or a thread) has an
 * event that reports mappings, and one that samples. They write into two rings a CPU, so that a
 * flood of samples never costs a mapping. For the control thread.
 */
#pragma once

#include "daemon/perf/perf_ring.h"
#include "daemon/perf/sample_event.h"
#include "daemon/perf/stack_targets.h"

/* Over all CPUs. */
#define PERF_EVENTS_MAX 32768

struct perf_setup {
	struct sample_event event;
	uint32_t hz; /* 0 for mappings only */
	bool with_dwarf, is_everybody;
	struct cpu_set cpus; /* those to sample; a process may map its code on any other */
};

struct cpu_rings {
	struct perf_ring *mappings, *samples; /* `samples` may be NULL */
};

struct perf_events;

struct perf_events *perf_events_new(const struct perf_setup *setup);
void perf_events_free(struct perf_events *events);

/* What one CPU's rings may come to. */
uint64_t perf_setup_cpu_bytes(const struct perf_setup *setup);

/* Whether each of these CPUs can sample the event. This tries it on our own thread. */
_must_check_ int perf_events_probe(struct perf_events *events, const struct cpu_set *online,
				   struct error *err);

/* The CPU's rings, or NULL. Once there, they stay until the end. */
const struct cpu_rings *perf_events_rings(const struct perf_events *events, unsigned cpu);
_must_check_ int perf_events_add_rings(struct perf_events *events, unsigned cpu, struct error *err);

/* Threads that have gone are skipped. Their events last, also while the CPU is offline. */
_must_check_ int perf_events_add_threads(struct perf_events *events, unsigned cpu,
					 const struct stack_targets *targets, struct error *err);
/* Replaces the CPU's own and its cgroups' events, which do not survive its going offline. */
_must_check_ int perf_events_renew(struct perf_events *events, unsigned cpu,
				   const struct stack_targets *targets, struct error *err);

/* Enables the events, and from now on those that are added. */
void perf_events_enable(struct perf_events *events);
void perf_events_disable(struct perf_events *events);
