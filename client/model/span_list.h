/* The spans of a trace file, and the providers that sent them. */
#pragma once

#include "common/base/interner.h"
#include "common/spans/span.h"
#include "common/trace/trace_file.h"

/*
 * Calls `visit` for each span, in file order, which is roughly that of their ends. Its strings last
 * for the call. A negative result ends the walk and is returned. Damaged chunks are skipped.
 */
_must_check_ int spans_visit(const struct trace_file *file,
			     int (*visit)(const struct span *span, void *userdata), void *userdata,
			     struct error *err);

/* Zero-initialise to start. Equal strings are equal pointers. */
struct span_list {
	struct span *spans; /* by start, and the longer first */
	size_t n_spans, capacity;
	struct interner strings;
};

/* Loads those of every kind that touch the range. A span may begin before the file does. */
_must_check_ int span_list_load(struct span_list *list, const struct trace_file *file,
				struct time_range range, struct error *err);
void span_list_deinit(struct span_list *list);

struct span_provider {
	char name[SPAN_PROVIDER_MAX + 1], version[SPAN_VERSION_MAX + 1];
	uint64_t n_spans; /* with instants and counters' values */
};

/* Zero-initialise to start. */
struct span_providers {
	struct span_provider *providers; /* by name and version */
	size_t n_providers, capacity;
	uint64_t n_dropped; /* messages that were lost, of any provider */
};

_must_check_ int span_providers_load(struct span_providers *providers,
				     const struct trace_file *file, struct error *err);
void span_providers_deinit(struct span_providers *providers);
