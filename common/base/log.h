/*
 * Diagnostics go to the journal when systemd connected our stderr to it, and to stderr otherwise.
 * Control characters are escaped, so traced text may be logged. Any thread may call.
 */
#pragma once

#include <syslog.h>

#include "common/base/macros.h"

void log_init(const char *program);
/* Drops messages that matter less than this. */
void log_hide_below(int priority);

/* Also passes each warning to `watch`, on the thread that logs it. NULL ends that. */
void log_watch_warnings(void (*watch)(const char *text, void *userdata), void *userdata);

void log_write(int priority, const char *format, ...) _printf_(2, 3);

/* With journal fields: a NULL-terminated list of "NAME=value". False if the line is lost. */
#define LOG_FIELDS_MAX 48
bool log_structured(int priority, const char *const *fields, const char *format, ...)
	_printf_(3, 4);

/*
 * The journal and stderr can make a writer wait. Set before other threads log, this takes each line
 * instead, and passes it to log_send() later or returns false.
 */
void log_divert(bool (*take)(int priority, const char *const *fields, const char *line));
void log_send(int priority, const char *const *fields, const char *line);

#define log_error(...) log_write(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)

/* Zero-initialise one for each kind of message that can repeat. It belongs to one thread. */
struct log_limit {
	uint64_t next_ns;
	unsigned n_suppressed;
};

/* Warns at most once in ten seconds, and says how many warnings it held back. */
void log_limited(struct log_limit *limit, const char *format, ...) _printf_(2, 3);
