/*
 * What the daemon tells the journal, or stderr, and systemd. Each of them makes a sender wait once
 * it stops reading, so each gets a thread that sends in order. Like the logger, which it serves,
 * there is one for the process. Before it starts and after it stops, the caller sends.
 */
#pragma once

#include "daemon/jobs/jobs.h"

_must_check_ int outbox_start(struct jobs *jobs, struct error *err);
/* Waits a moment for what is left. It may be called again. */
void outbox_stop(void);

/* As sd_notify(), with a duplicate of `fd` unless that is -1. For the control thread. */
void outbox_notify(int fd, const char *format, ...) _printf_(2, 3);
/* Tells systemd's watchdog that the control thread lives, if that is due. */
void outbox_feed_watchdog(void);

uint64_t outbox_count_lost_lines(void);
