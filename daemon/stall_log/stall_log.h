/*
 * The stall log: each row goes to the log's files, to the journal and into the metrics. The disk
 * and the journal each have a thread, so neither holds up the other or the control thread, which
 * calls these.
 */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/stall_log/row.h"

extern const struct daemon_service stall_log_service;

/* It may change the row, and keep a reference to it. */
void stall_log_add(struct daemon *daemon, struct json_object *row);

/* A descriptor for reading one of its files; 0 is the newest. -ENOENT past the oldest. */
_must_check_ int stall_log_open(struct daemon *daemon, size_t index, struct error *err);
