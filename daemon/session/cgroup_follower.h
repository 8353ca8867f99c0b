/*
 * The part behind --unit and --cgroup. ftrace has no cgroup filter, so it follows those cgroups,
 * and adds each thread that it finds in or below them to the session. For the control thread.
 */
#pragma once

#include "daemon/session/session.h"

extern const struct source_type cgroup_follower;

/*
 * The folder of the session's `index`th cgroup (units, then cgroups), or -1 while it does not
 * exist. It stays the part's. `*ret_id` is its inode number, which BPF knows as the cgroup's id,
 * and which changes when the cgroup is made anew: look again on each tick.
 */
size_t cgroups_count(const struct session *session);
int cgroups_fd(const struct session *session, size_t index, uint64_t *ret_id);
