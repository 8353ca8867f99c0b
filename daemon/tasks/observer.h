/*
 * Brings what /proc showed into a task table, without claiming it for times it cannot vouch for.
 */
#pragma once

#include "common/trace/task_table.h"
#include "daemon/tasks/sightings.h"

struct observation {
	uint64_t born_by_ns; /* a task that began later is not the one meant */
	uint64_t since_ns; /* from when the name and cgroup of a task that is new to us hold */
	uint64_t vouched_ns; /* until when those of a task that we know were right */
};

/* Finds or adds the task that had this tid when it was seen. NULL if there was none. */
struct task *observe_task(struct task_table *table, int32_t tid, const struct sighting *seen,
			  const struct observation *how);

/* For a task that events follow: adds only its owner, namespace, cgroup and arguments. */
void observe_details(struct task_table *table, struct task *task, const struct sighting *seen);

/* Nobody can say what the task has been called since that time. */
void observe_no_name(struct task_table *table, struct task *task, uint64_t vouched_ns);
