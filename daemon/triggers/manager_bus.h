/* A connection to systemd, over the system bus, on which nothing blocks the event loop. */
#pragma once

#include <systemd/sd-bus.h>

#include "common/base/error.h"

#define MANAGER_NAME "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER_INTERFACE MANAGER_NAME ".Manager"

/* Connects *bus, which starts out NULL, unless it is open. Returns 1 for a new connection. */
_must_check_ int manager_bus_connect(sd_bus **bus, sd_event *loop, struct error *err);
