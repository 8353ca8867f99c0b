/* The keys of [Daemon] and [Session]. */
#pragma once

#include "daemon/config/config.h"

/* Gives each key of [Daemon] its default, which owns no memory. */
void config_reset_daemon_keys(struct config *config);
