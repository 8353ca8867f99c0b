/* Reads the configuration again, as a job, and applies it once it has been read. */
#pragma once

#include "daemon/core/daemon.h"

void reload_config(struct daemon *daemon);
