/* The kernel's events carry the ids of the host's pid namespace, whatever the reader's is. */
#pragma once

#include <stdbool.h>

/* Whether /proc is mounted and knows tasks by those ids. */
bool proc_shows_host_pids(void);
