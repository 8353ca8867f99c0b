/* Whose stacks a session records. For the control thread. */
#pragma once

#include "daemon/source/source.h"
#include "daemon/tasks/proc.h"

/* No task is listed twice: no cgroup lies within another, and no thread within one of them. */
struct stack_targets {
	bool is_everybody;
	struct tid_list threads; /* with their future threads and children */
	struct filter_cgroup cgroups[TASK_FILTER_CGROUPS_MAX];
	size_t n_cgroups;
};

void stack_targets_deinit(struct stack_targets *targets);

/* `targets` starts zeroed. Its threads are those that the session started with. */
_must_check_ int stack_targets_init(struct stack_targets *targets,
				    const struct source_context *context, struct error *err);

/* Looks for cgroups that have appeared, gone or been made anew. Returns whether there are any. */
bool stack_targets_update_cgroups(struct stack_targets *targets,
				  const struct source_context *context);

/* Replaces the threads with those that are followed by now. */
_must_check_ int stack_targets_update_threads(struct stack_targets *targets,
					      const struct source_context *context,
					      struct error *err);
