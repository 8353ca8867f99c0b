/*
 * Says whose an event is. Given every event in time order, it never gives a wrong name: it takes
 * what a sched_switch itself says, else the task's history, else what the CPU's last switch said.
 */
#pragma once

#include "common/base/cpu_set.h"
#include "common/trace/event_queue.h"
#include "common/trace/task_table.h"

struct event_owner {
	const struct task *task; /* NULL if unknown */
	const char *comm; /* NULL if unknown; valid until the next call */
};

struct event_namer;
struct event_namer *event_namer_new(const struct task_table *tasks);
void event_namer_free(struct event_namer *namer);
DEFINE_CLEANUP(struct event_namer *, event_namer_free);

/* Takes the next event or gap. A gap has no owner. */
struct event_owner event_namer_next(struct event_namer *namer, const struct stream_item *item);
