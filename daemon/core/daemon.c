#include "daemon/core/daemon.h"

void daemon_stop(struct daemon *daemon, enum teardown how)
{
	if (!daemon->is_stopping)
		daemon->teardown = how;
	daemon->is_stopping = true;
}

void daemon_tick_soon(struct daemon *daemon)
{
	sd_event_source_set_time_relative(daemon->tick, DAEMON_FIRST_TICK_US);
}
