/* Keeps the running sessions in step with the configuration. */
#pragma once

#include "daemon/core/daemon.h"

/*
 * Starts the sessions that are new or changed, and retires those that changed or went; the rest are
 * not touched. A changed session that cannot start leaves the old one running. Whatever is not
 * running as configured goes into the status line of the service.
 */
void configured_apply(struct daemon *daemon);
