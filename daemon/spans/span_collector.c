#include "daemon/spans/span_collector.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "daemon/spans/endpoint.h"
#include "daemon/spans/open_spans.h"
#include "daemon/spans/thread_ids.h"

#define SWEEP_MS 1000
#define REST_MS 10
#define CATCH_UP_MAX_NS (250 * NS_PER_MS)
#define JOIN_MAX_S 5
#define KEPT_BYTES (256 * KIB)

struct span_collector {
	struct daemon *daemon;
	struct endpoint endpoint;
	sd_event_source *starter;
	pthread_t reader;
	bool is_reading, is_stuck;
	int wake_fd;

	struct buffer log;
	uint64_t log_position; /* of its first byte */
	struct subscriber *subscribers;
	uint64_t waited_in_vain_ns;

	pthread_mutex_t lock; /* over the rest */
	pthread_cond_t caught_up;
	struct tracker *tracker;
	struct buffer fresh; /* on its way to the log */
	size_t log_bytes;
	bool is_wanted, is_busy, must_stop;
	uint64_t read_up_to_ns;
};

/* Those near their rate limit lose their place in the log first. */
static bool put_fresh(const struct span_record *record, bool is_heavy, void *userdata)
{
	struct span_collector *collector = userdata;
	if (!collector->is_wanted)
		return true;
	return collector->log_bytes + collector->fresh.size <
		       SPAN_COLLECTOR_LOG_MAX_BYTES / (is_heavy ? 2 : 1) &&
	       span_log_put(&collector->fresh, record);
}

/* False if it was past its user's limits. */
static bool take_datagram(struct span_collector *collector, const struct datagram *datagram,
			  uint64_t *cpu_ns)
{
	if (datagram->sender.pid <= 0)
		return true;

	pthread_mutex_lock(&collector->lock);
	bool taken = tracker_take(collector->tracker, &datagram->sender, datagram->bytes,
				  datagram->size, datagram->is_whole, clock_boot_ns());
	uint64_t before_ns = *cpu_ns;
	*cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	if (taken)
		tracker_bill_time(collector->tracker, &datagram->sender, *cpu_ns - before_ns);
	pthread_mutex_unlock(&collector->lock);
	return taken;
}

/* Reads all that was sent before `until_ns`, and no more of a flood. False if there is one. */
static bool catch_up(struct span_collector *collector, uint64_t until_ns)
{
	struct datagram batch[ENDPOINT_BATCH];
	bool took_all = true;
	size_t n;
	do {
		n = endpoint_receive(&collector->endpoint, batch);
		uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		for (size_t i = 0; i < n; i++)
			took_all &= take_datagram(collector, &batch[i], &cpu_ns);
	} while (n == ENDPOINT_BATCH && batch[n - 1].sender.sent_ns < until_ns);
	return took_all;
}

/*
 * Discarding a flood as fast as it comes would take a whole CPU. During a rest it fills its own
 * send buffer instead, and others still find room in a deep queue.
 */
static void rest(const struct span_collector *collector)
{
	if (collector->endpoint.is_deep)
		poll(&(struct pollfd){ collector->wake_fd, POLLIN }, 1, REST_MS);
}

static void *read_endpoint(void *userdata)
{
	struct span_collector *collector = userdata;
	pthread_setname_np(pthread_self(), "tracedd-spans");

	uint64_t swept_ns = 0;
	for (int timeout_ms = 0;;) {
		struct pollfd watched[] = { { collector->endpoint.fd, POLLIN },
					    { collector->wake_fd, POLLIN } };
		eventfd_t n_wakes;
		if (poll(watched, ARRAY_SIZE(watched), timeout_ms) > 0 && watched[1].revents)
			eventfd_read(collector->wake_fd, &n_wakes);

		pthread_mutex_lock(&collector->lock);
		bool stops = collector->must_stop;
		collector->is_busy = true;
		pthread_mutex_unlock(&collector->lock);

		uint64_t now_ns = clock_boot_ns();
		bool is_flooded = !catch_up(collector, now_ns);

		pthread_mutex_lock(&collector->lock);
		if (now_ns - swept_ns >= SWEEP_MS * NS_PER_MS) {
			swept_ns = clock_boot_ns();
			tracker_sweep(collector->tracker, swept_ns);
		}
		timeout_ms = tracker_size_bytes(collector->tracker) > 0 ? SWEEP_MS : -1;
		collector->is_busy = false;
		collector->read_up_to_ns = now_ns;
		pthread_cond_broadcast(&collector->caught_up);
		pthread_mutex_unlock(&collector->lock);
		if (stops)
			return NULL;
		if (is_flooded)
			rest(collector);
	}
}

/* Not before the event loop runs: adopted sessions must subscribe before the backlog is read. */
static int start_reading(sd_event_source *source, void *userdata)
{
	struct span_collector *collector = userdata;
	int r = pthread_create(&collector->reader, NULL, read_endpoint, collector);
	collector->is_reading = r == 0;
	if (r != 0)
		log_error("spans are not recorded: starting their thread: %s", strerror(r));
	return 0;
}

void span_collector_stop_reading(struct span_collector *collector)
{
	collector->starter = sd_event_source_disable_unref(collector->starter);
	if (!collector->is_reading)
		return;

	pthread_mutex_lock(&collector->lock);
	collector->must_stop = true;
	pthread_mutex_unlock(&collector->lock);
	eventfd_write(collector->wake_fd, 1);

	struct timespec deadline = { .tv_sec = time(NULL) + JOIN_MAX_S };
	collector->is_stuck = pthread_timedjoin_np(collector->reader, NULL, &deadline) != 0;
	collector->is_reading = false;
}

/* With the lock held. A reader that missed one deadline is not waited for until it moves again. */
static void wait_for_reader(struct span_collector *collector)
{
	struct pollfd socket = { collector->endpoint.fd, POLLIN };
	if (!collector->is_reading || collector->read_up_to_ns < collector->waited_in_vain_ns ||
	    (!collector->is_busy && poll(&socket, 1, 0) == 0))
		return;

	uint64_t now_ns = clock_boot_ns();
	uint64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + CATCH_UP_MAX_NS;
	struct timespec deadline = { (time_t)(deadline_ns / NS_PER_S),
				     (long)(deadline_ns % NS_PER_S) };
	eventfd_write(collector->wake_fd, 1);
	while (collector->read_up_to_ns < now_ns) {
		if (pthread_cond_clockwait(&collector->caught_up, &collector->lock, CLOCK_MONOTONIC,
					   &deadline)) {
			collector->waited_in_vain_ns = now_ns;
			return;
		}
	}
}

static void release_if_large(struct buffer *buffer)
{
	if (buffer->size == 0 && buffer->capacity > KEPT_BYTES)
		buffer_deinit(buffer);
}

static void move_fresh(struct span_collector *collector)
{
	if (collector->log.size == 0) {
		struct buffer empty = collector->log;
		collector->log = collector->fresh;
		collector->fresh = empty;
	} else {
		buffer_put(&collector->log, collector->fresh.data, collector->fresh.size);
		if (!collector->log.failed)
			buffer_clear(&collector->fresh);
		collector->log.failed = false;
	}
	release_if_large(&collector->fresh);
	collector->log_bytes = collector->log.size;
}

uint64_t span_collector_update(struct span_collector *collector,
			       void (*visit_open)(const struct span_record *record, void *userdata),
			       void *userdata)
{
	pthread_mutex_lock(&collector->lock);
	wait_for_reader(collector);
	uint64_t now_ns = clock_boot_ns();
	tracker_report_drops(collector->tracker);
	move_fresh(collector);
	if (visit_open)
		tracker_visit_open(collector->tracker, now_ns, visit_open, userdata);
	pthread_mutex_unlock(&collector->lock);
	return now_ns;
}

/* Drops what every subscriber has read. */
static void trim_log(struct span_collector *collector)
{
	size_t n_read = collector->log.size;
	for (const struct subscriber *s = collector->subscribers; s; s = s->next)
		n_read = MIN(n_read, s->position - collector->log_position);
	if (n_read > 0)
		memmove(collector->log.data, collector->log.data + n_read,
			collector->log.size - n_read);
	collector->log.size -= n_read;
	collector->log_position += n_read;
	release_if_large(&collector->log);

	pthread_mutex_lock(&collector->lock);
	collector->log_bytes = collector->log.size;
	collector->is_wanted = collector->subscribers;
	pthread_mutex_unlock(&collector->lock);
}

void span_collector_subscribe(struct span_collector *collector, struct subscriber *subscriber)
{
	span_collector_update(collector, NULL, NULL);
	subscriber->next = collector->subscribers;
	collector->subscribers = subscriber;
	span_collector_consume(collector, subscriber, 0);
}

void span_collector_unsubscribe(struct span_collector *collector, struct subscriber *subscriber)
{
	struct subscriber **link = &collector->subscribers;
	while (*link && *link != subscriber)
		link = &(*link)->next;
	if (*link)
		*link = subscriber->next;
	trim_log(collector);
}

struct reader span_collector_unread(const struct span_collector *collector,
				    const struct subscriber *subscriber)
{
	struct reader log = reader_over(collector->log.data, collector->log.size);
	reader_bytes(&log, subscriber->position - collector->log_position);
	return log;
}

void span_collector_consume(struct span_collector *collector, struct subscriber *subscriber,
			    size_t n_left)
{
	subscriber->position = collector->log_position + collector->log.size - n_left;
	trim_log(collector);
}

static struct tracker_counts span_collector_counts(struct span_collector *collector)
{
	pthread_mutex_lock(&collector->lock);
	struct tracker_counts counts = *tracker_counts(collector->tracker);
	pthread_mutex_unlock(&collector->lock);
	return counts;
}

bool span_is_visible(const struct source_context *context, const struct span_record *record)
{
	if (context->owner != 0 && context->owner != record->uid)
		return false;
	return !context->filter->is_narrowed || task_filter_has(context->filter, record->span.pid);
}

static void span_collector_free(void *state, enum teardown how)
{
	struct span_collector *collector = state;
	span_collector_stop_reading(collector);
	if (collector->is_stuck)
		return; /* The thread still uses it all, and the process is about to end. */

	if (collector->tracker && how == TEARDOWN_HAND_OVER)
		open_spans_store(collector->tracker);
	tracker_free(collector->tracker);
	endpoint_close(&collector->endpoint, how);
	closep(&collector->wake_fd);
	buffer_deinit(&collector->log);
	buffer_deinit(&collector->fresh);
	free(collector);
}

static int span_collector_prepare(struct span_collector *collector, struct error *err)
{
	struct daemon *daemon = collector->daemon;
	int r = endpoint_open(&collector->endpoint, daemon, err);
	if (r < 0)
		return r;

	collector->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (collector->wake_fd < 0)
		return error_set(err, -errno, "making an eventfd");
	struct tracker_hooks hooks = { put_fresh, thread_id_translate, thread_is_alive, collector,
				       clock_read_offsets };
	collector->tracker = tracker_new(hooks, daemon->config->span_rate);
	if (!collector->tracker)
		return error_no_memory(err);
	open_spans_adopt(collector->tracker, daemon->store);

	r = sd_event_add_defer(daemon->loop, &collector->starter, start_reading, collector);
	return r < 0 ? error_set(err, r, "adding an event source") : 0;
}

static int span_collector_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	struct span_collector *collector = malloc(sizeof(*collector));
	if (!collector)
		return error_no_memory(err);
	*collector = (struct span_collector){
		.daemon = daemon,
		.wake_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.caught_up = PTHREAD_COND_INITIALIZER,
	};

	int r = span_collector_prepare(collector, err);
	if (r < 0)
		span_collector_free(collector, TEARDOWN_STOP);
	else
		*ret_state = collector;
	return r;
}

static void span_collector_reloaded(void *state)
{
	struct span_collector *collector = state;
	pthread_mutex_lock(&collector->lock);
	tracker_set_rate(collector->tracker, collector->daemon->config->span_rate);
	pthread_mutex_unlock(&collector->lock);
}

static void span_collector_metrics(void *state, struct buffer *out)
{
	struct tracker_counts counts = span_collector_counts(state);
	buffer_printf(
		out,
		"# HELP tracedd_span_messages_total Messages read from applications.\n"
		"# TYPE tracedd_span_messages_total counter\n"
		"tracedd_span_messages_total %" PRIu64 "\n"
		"# HELP tracedd_span_messages_dropped_total Messages that were not recorded.\n"
		"# TYPE tracedd_span_messages_dropped_total counter\n",
		counts.n_received);

	const struct {
		const char *reason;
		uint64_t n;
	} rows[] = {
		{ "rate", counts.n_over_rate },	     { "limit", counts.n_over_limit },
		{ "sender", counts.n_by_sender },    { "malformed", counts.n_malformed },
		{ "unmatched", counts.n_unmatched },
	};
	array_foreach(row, rows)
		buffer_printf(out,
			      "tracedd_span_messages_dropped_total{reason=\"%s\"} %" PRIu64 "\n",
			      row->reason, row->n);
}

const struct daemon_service spans_service = {
	.name = "spans",
	.start = span_collector_start,
	.reloaded = span_collector_reloaded,
	.metrics = span_collector_metrics,
	.free = span_collector_free,
};
