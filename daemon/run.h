/* The daemon's life: start, tick, reload, and stop or hand over. */
#pragma once

#include "daemon/core/daemon.h"

/* For what another try will not mend: a bad configuration, an unusable kernel. */
#define EXIT_DO_NOT_RESTART 78

/*
 * `daemon` is zeroed but for its paths and `is_private`; `private_fd` is then its one connection.
 * Returns the exit status.
 */
int daemon_run(struct daemon *daemon, int private_fd);
