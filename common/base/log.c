#include "common/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define MESSAGE_MAX_BYTES 2048
#define LIMIT_INTERVAL_NS (10 * NS_PER_S)

static struct {
	const char *program;
	bool to_journal;
	int least_priority;
	bool (*take)(int priority, const char *const *fields, const char *line);
	void (*watch)(const char *text, void *userdata);
	void *watch_userdata;
} logger = { .program = "tracedd", .least_priority = LOG_INFO };

static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	if (!stream || fstat(STDERR_FILENO, &status) < 0)
		return false;

	char ours[48];
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return text_equal(stream, ours);
}

void log_init(const char *program)
{
	logger.program = program;
	logger.to_journal = stderr_is_journal();
}

void log_hide_below(int priority)
{
	logger.least_priority = priority;
}

void log_watch_warnings(void (*watch)(const char *text, void *userdata), void *userdata)
{
	logger.watch = watch;
	logger.watch_userdata = userdata;
}

static struct iovec field(const char *text)
{
	return (struct iovec){ .iov_base = (char *)text, .iov_len = strlen(text) };
}

static bool send_to_journal(int priority, const char *const *fields, const char *line)
{
	char message[MESSAGE_MAX_BYTES + 16], level[24], identifier[64];
	snprintf(message, sizeof(message), "MESSAGE=%s", line);
	snprintf(level, sizeof(level), "PRIORITY=%d", priority);
	snprintf(identifier, sizeof(identifier), "SYSLOG_IDENTIFIER=%s", logger.program);

	struct iovec entry[3 + LOG_FIELDS_MAX] = { field(message), field(level),
						   field(identifier) };
	int n = 3;
	for (; fields && *fields && n < 3 + LOG_FIELDS_MAX; fields++)
		entry[n++] = field(*fields);
	return sd_journal_sendv(entry, n) >= 0;
}

void log_divert(bool (*take)(int priority, const char *const *fields, const char *line))
{
	logger.take = take;
}

void log_send(int priority, const char *const *fields, const char *line)
{
	/*
	 * An error may be a process's last word. Once it has exited, journald can tell its unit
	 * only from the stream, which takes the priority as a prefix.
	 */
	char text[MESSAGE_MAX_BYTES + 64] = "";
	if (logger.to_journal && priority == LOG_ERR && !fields)
		snprintf(text, sizeof(text), "<%d>%s\n", priority, line);
	else if (!logger.to_journal || !send_to_journal(priority, fields, line))
		snprintf(text, sizeof(text), "%s: %s%s\n", logger.program,
			 priority == LOG_WARNING ? "warning: " : "", line);
	/* Not through stdio, whose lock exit() would wait for. */
	if (fd_write_all(STDERR_FILENO, text, strlen(text)) < 0)
		return;
}

static _printf_(3, 0) bool emit(int priority, const char *const *fields, const char *format,
				va_list arguments)
{
	if (priority > logger.least_priority)
		return true;

	char raw[MESSAGE_MAX_BYTES], line[MESSAGE_MAX_BYTES];
	vsnprintf(raw, sizeof(raw), format, arguments);
	text_escape_into(line, sizeof(line), raw, strlen(raw));
	if (logger.watch && priority == LOG_WARNING)
		logger.watch(raw, logger.watch_userdata);
	if (logger.take)
		return logger.take(priority, fields, line);
	log_send(priority, fields, line);
	return true;
}

void log_write(int priority, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	emit(priority, NULL, format, arguments);
	va_end(arguments);
}

bool log_structured(int priority, const char *const *fields, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	bool is_taken = emit(priority, fields, format, arguments);
	va_end(arguments);
	return is_taken;
}

void log_limited(struct log_limit *limit, const char *format, ...)
{
	uint64_t now_ns = clock_boot_ns();
	if (now_ns < limit->next_ns) {
		limit->n_suppressed++;
		return;
	}
	if (limit->n_suppressed)
		log_warning("%u more warnings like the next were not shown", limit->n_suppressed);
	*limit = (struct log_limit){ .next_ns = now_ns + LIMIT_INTERVAL_NS };

	va_list arguments;
	va_start(arguments, format);
	emit(LOG_WARNING, NULL, format, arguments);
	va_end(arguments);
}
