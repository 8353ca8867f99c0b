/*
 * Builds task histories for a trace of Perfetto's own recorder, from its process trees and the
 * notes of its ftrace events. Both come in any order, so they are gathered first.
 */
#pragma once

#include "common/base/id_map.h"
#include "common/chunk/chunk.h"
#include "common/trace/task_table.h"

#define PERFETTO_TASK_FACTS_MAX (4 * 1024 * 1024)

/* Zero-initialise to start. */
struct perfetto_tasks {
	struct task_fact *facts;
	size_t n_facts, capacity;
	struct id_map mentioned; /* the tids that events mention */
	bool failed; /* out of memory, or past the limit */
};

void perfetto_tasks_deinit(struct perfetto_tasks *tasks);
void perfetto_tasks_add_chunk(struct perfetto_tasks *tasks, const struct chunk *chunk);
void perfetto_tasks_add_tree(struct perfetto_tasks *tasks, uint64_t ts_ns, struct reader tree);

/*
 * Appends the packets of every task. The recorder gives a process only its command line, so a main
 * thread that nothing names takes the program's name from there. `events_name` says that the events
 * give the true name of each thread that they mention.
 */
_must_check_ int perfetto_tasks_put_packets(struct perfetto_tasks *tasks, bool events_name,
					    struct buffer *out, struct error *err);
