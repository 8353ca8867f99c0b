/*
 * The unified cgroup hierarchy, as folders. A path starts with a slash, at the hierarchy's root.
 * A cgroup's id is its folder's inode number, as BPF programs see it too; it is never reused.
 */
#pragma once

#include <limits.h>

#include "common/base/error.h"

struct cgroup_tree {
	const char *mount;
	int fd;
	bool is_v1;
};

_must_check_ int cgroup_tree_init(struct cgroup_tree *tree, struct error *err);
/* On a host with cgroup v1, a hierarchy that has every container, but not systemd's units. */
_must_check_ int cgroup_tree_init_for_containers(struct cgroup_tree *tree, struct error *err);
/* Also for a zeroed tree. */
void cgroup_tree_deinit(struct cgroup_tree *tree);

/* Opens a cgroup's file, or with "" its folder. Returns the descriptor or a negative errno. */
int cgroup_tree_open(const struct cgroup_tree *tree, const char *path, const char *file);

/*
 * Visits `path`, and the children of each cgroup for which the visitor returns true.
 * False if the tree was too large or too deep to visit whole.
 */
typedef bool cgroup_visitor(const char *path, uint64_t id, void *userdata);
bool cgroup_tree_walk(const struct cgroup_tree *tree, const char *path, cgroup_visitor *visit,
		      void *userdata);

/* Where a scope's cgroup is. Zero it and set `scope`, which is clean and outlives it. */
struct cgroup_place {
	const char *scope;
	char path[PATH_MAX];
	uint64_t id; /* 0 while there is no such cgroup */
};

/* Looks again. True if the cgroup has appeared, gone or been made anew. */
bool cgroup_place_refresh(struct cgroup_place *place, const struct cgroup_tree *tree);
