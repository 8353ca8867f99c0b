/*
 * Builds task histories for a trace of Perfetto's own recorder, from its process trees and the
 * notes of its ftrace events. Both come in any order, so they are gathered first.
 */
#pragma once

#include "common/trace/task_table.h"

#define PERFETTO_TASK_FACTS_MAX (4 * 1024 * 1024)

/* Zero-initialise to start. */
struct perfetto_tasks {
	struct task_fact *facts;
	size_t n_facts, capacity;
	bool failed; /* out of memory, or past the limit */
};

void perfetto_tasks_deinit(struct perfetto_tasks *tasks);
void perfetto_tasks_add_notes(struct perfetto_tasks *tasks, const struct task_note *notes,
			      size_t n_notes);
void perfetto_tasks_add_tree(struct perfetto_tasks *tasks, uint64_t ts_ns, struct reader tree);

/* Appends the packets of every task. */
_must_check_ int perfetto_tasks_put_packets(struct perfetto_tasks *tasks, struct buffer *out,
					    struct error *err);
