/* Where a file's ftrace data is missing, as far as is known before anything is decoded. */
#pragma once

#include "common/trace/trace_file.h"

struct gap_span;

struct gaps {
	struct gap_span *spans; /* sorted, and merged where they overlap */
	size_t n_spans;
};

_must_check_ int gaps_init(struct gaps *gaps, const struct trace_file *file, struct error *err);
void gaps_deinit(struct gaps *gaps);

/*
 * Whether a gap of this CPU lies between two times. If so, `ret` runs from the start of the first
 * to the end of the last, within those times.
 */
bool gaps_on_cpu(const struct gaps *gaps, uint32_t cpu, uint64_t from_ns, uint64_t to_ns,
		 struct time_range *ret);

/* Whether events of this thread may be missing: it could have been on any CPU that has a gap. */
bool gaps_hide_thread(const struct gaps *gaps, int32_t tid, uint64_t from_ns, uint64_t to_ns,
		      struct time_range *ret);

/* How much of a range has a gap on some CPU. */
uint64_t gaps_total_ns(const struct gaps *gaps, struct time_range range);
