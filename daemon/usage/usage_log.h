/*
 * The usage log's files and metrics. A job has the confined tracectl turn a trace into rows, and
 * appends them. It has a thread of its own, so it never keeps a stall from being explained. These
 * are for the control thread.
 */
#pragma once

#include "daemon/core/daemon.h"

struct usage_log;

/* Its state is a struct usage_log. */
extern const struct daemon_service usage_log_service;

/* Whether UsageLog= is on, and the rows are to come from that session. */
bool usage_log_is_of(const struct config *config, const char *session);

/* One trace at a time. */
bool usage_log_is_busy(const struct usage_log *log);

/* Takes the descriptor. The trace has the usage up to `until_ns`, and took that long to write. */
void usage_log_add(struct usage_log *log, int trace_fd, uint64_t until_ns, uint64_t cpu_ns);

/* For a trace that could not be made. */
void usage_log_fail(struct usage_log *log, const char *why);

/* The latest `until_ns` whose rows have been written, or 0. */
uint64_t usage_log_until_ns(const struct usage_log *log);
