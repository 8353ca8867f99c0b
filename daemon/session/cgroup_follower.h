/*
 * Keeps the task filter of --unit, --cgroup, --container and --pod current: it watches those
 * cgroups, and adds each thread that it finds in or below them. For the control thread.
 */
#pragma once

#include "daemon/source/source.h"

extern const struct source_type cgroup_follower;
