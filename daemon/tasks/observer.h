/*
 * Brings what /proc shows now into a task table, without claiming it for times it cannot vouch for.
 */
#pragma once

#include "common/trace/task_table.h"

struct observation {
	uint64_t born_by_ns; /* a task that began later is not the one meant */
	uint64_t since_ns; /* from when the name and cgroup of a task that is new to us hold */
	uint64_t vouched_ns; /* until when those of a task that we know were right */
	bool with_cmdline;
};

/* Finds or adds the task that has this tid now. NULL if there is none. */
struct task *observe_task(struct task_table *table, int32_t tid, const struct observation *how);

/* For a task that events follow: adds only its owner, namespace, cgroup and arguments. */
void observe_details(struct task_table *table, struct task *task, bool with_cmdline);
