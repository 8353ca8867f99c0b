/* Where each container runtime keeps its names. It reads files, so it belongs in a job. */
#pragma once

#include "common/containers/container.h"
#include "daemon/containers/host_files.h"

/* `path` is a root, as cgroup_path_root() finds it. What no file says stays empty. */
void runtimes_look_up(struct host_files *files, const char *path, struct container *ret);
