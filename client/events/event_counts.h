/* What reading every chunk of a file shows: how many events of each type, and its spans. */
#pragma once

#include "client/model/query.h"

struct event_count {
	const char *name; /* group/name */
	uint64_t n_events;
};

/* Zero-initialise to start. */
struct event_counts {
	struct event_count *counts; /* of the events that occur, the most frequent first */
	size_t n_counts;
	uint64_t n_events;
	struct span_providers spans;
};

void event_counts_deinit(struct event_counts *counted);
/* Afterwards all damage in the file is among its gaps. */
_must_check_ int event_counts_load(struct event_counts *counted, struct trace_file *file,
				   struct error *err);
