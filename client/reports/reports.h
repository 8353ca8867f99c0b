/*
 * Each report writes its tables to the request's output. Those that the summary draws on can also
 * add findings: sentences weighted by the nanoseconds that were lost.
 */
#pragma once

#include "client/base/sentences.h"
#include "client/model/request.h"

_must_check_ int report_summary(const struct report_request *request, struct error *err);
_must_check_ int report_sched(const struct report_request *request, struct error *err);
_must_check_ int report_profile(const struct report_request *request, struct error *err);
_must_check_ int report_offcpu(const struct report_request *request, struct error *err);
_must_check_ int report_irq(const struct report_request *request, struct error *err);
_must_check_ int report_io(const struct report_request *request, struct error *err);
_must_check_ int report_syscalls(const struct report_request *request, struct error *err);
_must_check_ int report_memory(const struct report_request *request, struct error *err);
_must_check_ int report_spans(const struct report_request *request, struct error *err);
_must_check_ int report_evidence(const struct report_request *request, struct error *err);

typedef int finder(const struct report_request *request, struct sentences *findings,
		   struct error *err);
finder sched_find, irq_find, io_find, memory_find, spans_find;

/* The few findings that matter most. */
finder summary_find;
/* What was recorded, what was lost, and why it was saved. */
void summary_describe(const struct report_request *request, struct sentences *ret);
/* How many stack samples, or off-CPU stacks, the whole file holds. */
uint64_t summary_count_stacks(const struct trace_file *file, enum chunk_kind kind);
