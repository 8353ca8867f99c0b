/*
 * `stalls --for-daemon FILE`, which tracedd runs in a sandbox. It prints the worst rows, each with
 * further keys by which the daemon knows what it has logged already:
 *
 *   start_ns, end_ns   in the trace's clock: the row's start, and the end of its last stall
 *   cgroup             the victim's
 *   stalls             [tid, from_ns, to_ns] for the stalls that the row stands for
 */
#pragma once

#include "client/base/command.h"

#define DAEMON_ROWS_MAX 64
#define DAEMON_PLACES_MAX 1024

_must_check_ int stalls_explain_for_daemon(const struct invocation *call, struct error *err);
