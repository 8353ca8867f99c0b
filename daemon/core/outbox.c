#include "daemon/core/outbox.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#define LINES_MAX 2048
#define LINES_MAX_BYTES (2 * MIB)
#define NOTICES_MAX 1024
#define NOTICE_MAX_BYTES 2048
#define LAST_LINES_NS (2 * NS_PER_S)
/* The next daemon's rings may depend on these. */
#define LAST_NOTICES_NS (10 * NS_PER_S)
#define FEEDS_PER_WATCHDOG 4

static struct {
	pthread_mutex_t lock; /* over the next, since any thread logs */
	struct job_queue *lines;
	_Atomic uint64_t waiting_bytes, n_lost, n_untold;

	struct job_queue *notices;
	uint64_t feed_every_ns, fed_ns;
} outbox = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The message and then each field, with a NUL behind each. */
struct line {
	struct job job;
	int priority;
	size_t n_fields, size;
	char texts[];
};

struct notice {
	struct job job;
	int fd;
	char text[];
};

static void send_line(struct job *job)
{
	struct line *line = container_of(job, struct line, job);
	const char *fields[LOG_FIELDS_MAX + 1] = { NULL }, *at = line->texts;
	for (size_t i = 0; i < line->n_fields; i++)
		fields[i] = at = strchr(at, '\0') + 1;
	log_send(line->priority, line->n_fields ? fields : NULL, line->texts);

	uint64_t n_untold =
		outbox.waiting_bytes == line->size ? atomic_exchange(&outbox.n_untold, 0) : 0;
	if (n_untold) {
		char text[80];
		snprintf(text, sizeof(text),
			 "%" PRIu64 " lines were lost while the log took no more", n_untold);
		log_send(LOG_WARNING, NULL, text);
	}
	outbox.waiting_bytes -= line->size;
}

static struct line *line_new(int priority, const char *const *fields, const char *message)
{
	size_t n_fields = 0, size = strlen(message) + 1;
	for (; fields && fields[n_fields] && n_fields < LOG_FIELDS_MAX; n_fields++)
		size += strlen(fields[n_fields]) + 1;
	struct line *line = outbox.waiting_bytes + size <= LINES_MAX_BYTES
				    ? malloc(sizeof(*line) + size)
				    : NULL;
	if (!line)
		return NULL;

	*line = (struct line){ { send_line, .free = job_free }, priority, n_fields, size };
	char *at = stpcpy(line->texts, message) + 1;
	for (size_t i = 0; i < n_fields; i++)
		at = stpcpy(at, fields[i]) + 1;
	return line;
}

static bool queue_line(int priority, const char *const *fields, const char *message)
{
	pthread_mutex_lock(&outbox.lock);
	if (!outbox.lines) {
		/* The thread that has been left behind shows that this would wait, too. */
		bool may_send = outbox.waiting_bytes == 0;
		pthread_mutex_unlock(&outbox.lock);
		if (may_send)
			log_send(priority, fields, message);
		return may_send;
	}

	struct line *line = line_new(priority, fields, message);
	size_t size = line ? line->size : 0;
	outbox.waiting_bytes += size;
	bool is_queued = line && job_queue_add(outbox.lines, &line->job);
	pthread_mutex_unlock(&outbox.lock);
	if (is_queued)
		return true;
	free(line);
	outbox.waiting_bytes -= size;
	outbox.n_lost++;
	outbox.n_untold++;
	return false;
}

int outbox_start(struct jobs *jobs, struct error *err)
{
	static const struct job_queue_setup lines = { "tracedd-journal", LINES_MAX };
	static const struct job_queue_setup notices = { "tracedd-notify", NOTICES_MAX };
	uint64_t watchdog_us = 0;
	if (sd_watchdog_enabled(false, &watchdog_us) > 0)
		outbox.feed_every_ns = watchdog_us * NS_PER_US / FEEDS_PER_WATCHDOG;

	int r = job_queue_new(jobs, &lines, &outbox.lines, err);
	if (r == 0)
		log_divert(queue_line);
	if (r == 0 && getenv("NOTIFY_SOCKET"))
		r = job_queue_new(jobs, &notices, &outbox.notices, err);
	return r;
}

void outbox_stop(void)
{
	job_queue_finish(take_ptr(outbox.notices), LAST_NOTICES_NS);
	pthread_mutex_lock(&outbox.lock);
	struct job_queue *lines = take_ptr(outbox.lines);
	pthread_mutex_unlock(&outbox.lock);
	job_queue_finish(lines, LAST_LINES_NS);
}

static void send_notice(struct job *job)
{
	struct notice *notice = container_of(job, struct notice, job);
	sd_pid_notify_with_fds(0, false, notice->text, &notice->fd, notice->fd >= 0);
	closep(&notice->fd);
}

static bool queue_notice(int fd, const char *text)
{
	size_t size = strlen(text) + 1;
	struct notice *notice = outbox.notices ? malloc(sizeof(*notice) + size) : NULL;
	if (!notice)
		return false;
	*notice = (struct notice){ { send_notice, .free = job_free },
				   fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 3) };
	memcpy(notice->text, text, size);
	if ((fd < 0 || notice->fd >= 0) && job_queue_add(outbox.notices, &notice->job))
		return true;
	closep(&notice->fd);
	free(notice);
	return false;
}

void outbox_notify(int fd, const char *format, ...)
{
	char text[NOTICE_MAX_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	if (!outbox.notices)
		sd_pid_notify_with_fds(0, false, text, &fd, fd >= 0);
	else if (!queue_notice(fd, text))
		log_warning("systemd could not be told: %s", text);
}

void outbox_feed_watchdog(void)
{
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
	if (outbox.feed_every_ns && now_ns >= outbox.fed_ns + outbox.feed_every_ns &&
	    queue_notice(-1, "WATCHDOG=1"))
		outbox.fed_ns = now_ns;
}

uint64_t outbox_count_lost_lines(void)
{
	return outbox.n_lost;
}
