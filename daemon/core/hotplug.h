/* Notices CPUs that come and go. By polling, since a private network namespace gets no uevents. */
#pragma once

#include "daemon/core/daemon.h"

/* Differs each time that the CPU has come online. 0 while it is offline. */
uint64_t cpu_incarnation(unsigned cpu);

/*
 * Updates the daemon's `online_cpus`. True if they have changed, or if one has left and returned,
 * which has detached its perf events.
 */
bool hotplug_poll(struct daemon *daemon);
