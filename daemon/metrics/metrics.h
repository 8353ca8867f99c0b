/*
 * The service behind `tracectl metrics` and /metrics. The endpoint is on when systemd passes its
 * socket, and waits are tallied by unit when it is or when the configuration asks.
 */
#pragma once

#include "daemon/core/daemon.h"

extern const struct daemon_service metrics_service;
