/* The cgroups that a session's --container and --pod stand for now. For the control thread. */
#pragma once

#include "daemon/cgroups/tree.h"
#include "daemon/containers/containers.h"
#include "daemon/source/context.h"
#include "daemon/tasks/task_filter.h"

struct named_scopes {
	const struct source_context *context;
	char *paths[TASK_FILTER_CGROUPS_MAX]; /* none lies within another */
	size_t n_paths, max_paths;
	uint64_t n_changes_seen;
	bool is_new, has_looked;
};

void named_scopes_init(struct named_scopes *scopes, const struct source_context *context,
		       size_t max_paths);
/* Also for a zeroed one. */
void named_scopes_deinit(struct named_scopes *scopes);

/* Whether the paths have changed since the last refresh. */
bool named_scopes_are_stale(struct named_scopes *scopes);
/* The same, and they then count as seen. */
bool named_scopes_refresh(struct named_scopes *scopes);

/* For a unit or a cgroup that does not exist as the session starts: says so, with near names. */
void note_missing_scope(const struct source_context *context, const struct cgroup_tree *tree,
			const char *scope);
