/*
 * A scope is what a user narrows something to: a unit by its name, or a cgroup by its path, which
 * starts with a slash. It takes in all the cgroups below. Nothing here touches the system.
 */
#pragma once

#include "common/base/error.h"

#define UNIT_NAME_BYTES 256

/* Checks a unit's name, and adds ".service" where it has no type, as systemctl does. */
_must_check_ int cgroup_scope_clean_unit(const char *name, char *ret, size_t ret_bytes,
					 struct error *err);

/* Gives "/a/b" for "a/b", "/a//b/" and "/sys/fs/cgroup/a/b". Refuses "..". */
_must_check_ int cgroup_scope_clean_path(const char *path, char *ret, size_t ret_bytes,
					 struct error *err);

/* Whether the cgroup at `path` is the clean scope's own, and whether it is that or below it. */
bool cgroup_scope_is(const char *scope, const char *path);
bool cgroup_scope_covers(const char *scope, const char *path);
/* Whether a search for the scope's cgroup must look among the descendants of `path`. */
bool cgroup_scope_may_lie_below(const char *scope, const char *path);
