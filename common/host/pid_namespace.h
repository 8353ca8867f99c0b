/* The kernel's events carry the ids of the host's pid namespace, whatever the reader's is. */
#pragma once

#include <stdbool.h>

/* Whether /proc is mounted and knows tasks by those ids. */
bool proc_shows_host_pids(void);
/* Whether the paths in /proc/PID/cgroup start at the host's root, as those in events do. */
bool proc_shows_host_cgroups(void);
