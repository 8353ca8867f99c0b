/*
 * A scope is what a user narrows something to: a unit by its name, a cgroup by its path, which
 * starts with a slash, or containers or pods as "container=GLOB" or "pod=GLOB". It takes in all the
 * cgroups below. Nothing here touches the system.
 */
#pragma once

#include "common/base/error.h"
#include "common/containers/cgroup_names.h"

#define UNIT_NAME_BYTES CGROUP_UNIT_BYTES
#define SCOPE_CONTAINER "container="
#define SCOPE_POD "pod="
/* Of cgroup v1's hierarchies, the one that every runtime fills and that perf can sample by. */
#define CGROUP_V1_MOUNT "/sys/fs/cgroup/perf_event"

/* Checks a unit's name, and adds ".service" where it has no type, as systemctl does. */
_must_check_ int cgroup_scope_clean_unit(const char *name, char *ret, size_t ret_bytes,
					 struct error *err);

/* Gives "/a/b" for "a/b", "/a//b/" and "/sys/fs/cgroup/a/b". Refuses "..". */
_must_check_ int cgroup_scope_clean_path(const char *path, char *ret, size_t ret_bytes,
					 struct error *err);

/* Checks what follows --container or --pod, and puts `kind`, SCOPE_CONTAINER or SCOPE_POD, first.
 */
_must_check_ int cgroup_scope_clean_name(const char *kind, const char *name, char *ret,
					 size_t ret_bytes, struct error *err);

/* Whether it is of containers or pods, which a path alone does not decide. */
bool cgroup_scope_is_named(const char *scope);
/* For any clean scope. `path` may be NULL. */
bool cgroup_scope_has(const char *scope, const char *path, const struct cgroup_names *names);

/* Whether the cgroup at `path` is the clean scope's own, and whether it is that or below it. */
bool cgroup_scope_is(const char *scope, const char *path);
bool cgroup_scope_covers(const char *scope, const char *path);
/* Whether a search for the scope's cgroup must look among the descendants of `path`. */
bool cgroup_scope_may_lie_below(const char *scope, const char *path);
