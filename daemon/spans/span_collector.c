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

struct hub {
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
	struct hub *hub = userdata;
	if (!hub->is_wanted)
		return true;
	return hub->log_bytes + hub->fresh.size < HUB_LOG_MAX_BYTES / (is_heavy ? 2 : 1) &&
	       span_log_put(&hub->fresh, record);
}

/* False if it was past its user's limits. */
static bool take_datagram(struct hub *hub, const struct datagram *datagram, uint64_t *cpu_ns)
{
	if (datagram->sender.pid <= 0)
		return true;

	pthread_mutex_lock(&hub->lock);
	bool taken = tracker_take(hub->tracker, &datagram->sender, datagram->bytes, datagram->size,
				  datagram->is_whole, clock_boot_ns());
	uint64_t before_ns = *cpu_ns;
	*cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	if (taken)
		tracker_bill_time(hub->tracker, &datagram->sender, *cpu_ns - before_ns);
	pthread_mutex_unlock(&hub->lock);
	return taken;
}

/* Reads all that was sent before `until_ns`, and no more of a flood. False if there is one. */
static bool catch_up(struct hub *hub, uint64_t until_ns)
{
	struct datagram batch[ENDPOINT_BATCH];
	bool took_all = true;
	size_t n;
	do {
		n = endpoint_receive(&hub->endpoint, batch);
		uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		for (size_t i = 0; i < n; i++)
			took_all &= take_datagram(hub, &batch[i], &cpu_ns);
	} while (n == ENDPOINT_BATCH && batch[n - 1].sender.sent_ns < until_ns);
	return took_all;
}

/*
 * Discarding a flood as fast as it comes would take a whole CPU. During a rest it fills its own
 * send buffer instead, and others still find room in a deep queue.
 */
static void rest(const struct hub *hub)
{
	if (hub->endpoint.is_deep)
		poll(&(struct pollfd){ hub->wake_fd, POLLIN }, 1, REST_MS);
}

static void *read_endpoint(void *userdata)
{
	struct hub *hub = userdata;
	pthread_setname_np(pthread_self(), "tracedd-spans");

	uint64_t swept_ns = 0;
	for (int timeout_ms = 0;;) {
		struct pollfd watched[] = { { hub->endpoint.fd, POLLIN },
					    { hub->wake_fd, POLLIN } };
		eventfd_t n_wakes;
		if (poll(watched, ARRAY_SIZE(watched), timeout_ms) > 0 && watched[1].revents)
			eventfd_read(hub->wake_fd, &n_wakes);

		pthread_mutex_lock(&hub->lock);
		bool stops = hub->must_stop;
		hub->is_busy = true;
		pthread_mutex_unlock(&hub->lock);

		uint64_t now_ns = clock_boot_ns();
		bool is_flooded = !catch_up(hub, now_ns);

		pthread_mutex_lock(&hub->lock);
		if (now_ns - swept_ns >= SWEEP_MS * NS_PER_MS) {
			swept_ns = clock_boot_ns();
			tracker_sweep(hub->tracker, swept_ns);
		}
		timeout_ms = tracker_size_bytes(hub->tracker) > 0 ? SWEEP_MS : -1;
		hub->is_busy = false;
		hub->read_up_to_ns = now_ns;
		pthread_cond_broadcast(&hub->caught_up);
		pthread_mutex_unlock(&hub->lock);
		if (stops)
			return NULL;
		if (is_flooded)
			rest(hub);
	}
}

/* Not before the event loop runs: adopted sessions must subscribe before the backlog is read. */
static int start_reading(sd_event_source *source, void *userdata)
{
	struct hub *hub = userdata;
	int r = pthread_create(&hub->reader, NULL, read_endpoint, hub);
	hub->is_reading = r == 0;
	if (r != 0)
		log_error("spans are not recorded: starting their thread: %s", strerror(r));
	return 0;
}

void hub_stop_reading(struct hub *hub)
{
	hub->starter = sd_event_source_disable_unref(hub->starter);
	if (!hub->is_reading)
		return;

	pthread_mutex_lock(&hub->lock);
	hub->must_stop = true;
	pthread_mutex_unlock(&hub->lock);
	eventfd_write(hub->wake_fd, 1);

	struct timespec deadline = { .tv_sec = time(NULL) + JOIN_MAX_S };
	hub->is_stuck = pthread_timedjoin_np(hub->reader, NULL, &deadline) != 0;
	hub->is_reading = false;
}

/* With the lock held. A reader that missed one deadline is not waited for until it moves again. */
static void wait_for_reader(struct hub *hub)
{
	struct pollfd socket = { hub->endpoint.fd, POLLIN };
	if (!hub->is_reading || hub->read_up_to_ns < hub->waited_in_vain_ns ||
	    (!hub->is_busy && poll(&socket, 1, 0) == 0))
		return;

	uint64_t now_ns = clock_boot_ns();
	uint64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + CATCH_UP_MAX_NS;
	struct timespec deadline = { (time_t)(deadline_ns / NS_PER_S),
				     (long)(deadline_ns % NS_PER_S) };
	eventfd_write(hub->wake_fd, 1);
	while (hub->read_up_to_ns < now_ns) {
		if (pthread_cond_clockwait(&hub->caught_up, &hub->lock, CLOCK_MONOTONIC,
					   &deadline)) {
			hub->waited_in_vain_ns = now_ns;
			return;
		}
	}
}

static void release_if_large(struct buffer *buffer)
{
	if (buffer->size == 0 && buffer->capacity > KEPT_BYTES)
		buffer_deinit(buffer);
}

static void move_fresh(struct hub *hub)
{
	if (hub->log.size == 0) {
		struct buffer empty = hub->log;
		hub->log = hub->fresh;
		hub->fresh = empty;
	} else {
		buffer_put(&hub->log, hub->fresh.data, hub->fresh.size);
		if (!hub->log.failed)
			buffer_clear(&hub->fresh);
		hub->log.failed = false;
	}
	release_if_large(&hub->fresh);
	hub->log_bytes = hub->log.size;
}

uint64_t hub_collect(struct hub *hub,
		     void (*visit_open)(const struct span_record *record, void *userdata),
		     void *userdata)
{
	pthread_mutex_lock(&hub->lock);
	wait_for_reader(hub);
	uint64_t now_ns = clock_boot_ns();
	tracker_report_drops(hub->tracker);
	move_fresh(hub);
	if (visit_open)
		tracker_visit_open(hub->tracker, now_ns, visit_open, userdata);
	pthread_mutex_unlock(&hub->lock);
	return now_ns;
}

/* Drops what every subscriber has read. */
static void trim_log(struct hub *hub)
{
	size_t n_read = hub->log.size;
	for (const struct subscriber *s = hub->subscribers; s; s = s->next)
		n_read = MIN(n_read, s->position - hub->log_position);
	if (n_read > 0)
		memmove(hub->log.data, hub->log.data + n_read, hub->log.size - n_read);
	hub->log.size -= n_read;
	hub->log_position += n_read;
	release_if_large(&hub->log);

	pthread_mutex_lock(&hub->lock);
	hub->log_bytes = hub->log.size;
	hub->is_wanted = hub->subscribers;
	pthread_mutex_unlock(&hub->lock);
}

void hub_subscribe(struct hub *hub, struct subscriber *subscriber)
{
	hub_collect(hub, NULL, NULL);
	subscriber->next = hub->subscribers;
	hub->subscribers = subscriber;
	hub_consume(hub, subscriber, 0);
}

void hub_unsubscribe(struct hub *hub, struct subscriber *subscriber)
{
	struct subscriber **link = &hub->subscribers;
	while (*link && *link != subscriber)
		link = &(*link)->next;
	if (*link)
		*link = subscriber->next;
	trim_log(hub);
}

struct reader hub_unread(const struct hub *hub, const struct subscriber *subscriber)
{
	struct reader log = reader_over(hub->log.data, hub->log.size);
	reader_bytes(&log, subscriber->position - hub->log_position);
	return log;
}

void hub_consume(struct hub *hub, struct subscriber *subscriber, size_t n_left)
{
	subscriber->position = hub->log_position + hub->log.size - n_left;
	trim_log(hub);
}

static struct tracker_counts hub_counts(struct hub *hub)
{
	pthread_mutex_lock(&hub->lock);
	struct tracker_counts counts = *tracker_counts(hub->tracker);
	pthread_mutex_unlock(&hub->lock);
	return counts;
}

bool session_sees_span(const struct session *session, const struct span_record *record)
{
	if (session->owner != 0 && session->owner != record->uid)
		return false;
	return !session->narrowed || session_covers(session, record->span.pid);
}

static void hub_free(void *state, enum teardown how)
{
	struct hub *hub = state;
	hub_stop_reading(hub);
	if (hub->is_stuck)
		return; /* The thread still uses it all, and the process is about to end. */

	if (hub->tracker && how == TEARDOWN_HAND_OVER)
		carry_store(hub->tracker);
	tracker_free(hub->tracker);
	endpoint_close(&hub->endpoint, how);
	closep(&hub->wake_fd);
	buffer_deinit(&hub->log);
	buffer_deinit(&hub->fresh);
	free(hub);
}

static int hub_prepare(struct hub *hub, struct error *err)
{
	struct daemon *daemon = hub->daemon;
	int r = endpoint_open(&hub->endpoint, daemon, err);
	if (r < 0)
		return r;

	hub->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (hub->wake_fd < 0)
		return error_set(err, -errno, "making an eventfd");
	struct tracker_hooks hooks = { put_fresh, thread_id_translate, thread_is_alive, hub };
	hub->tracker = tracker_new(hooks, daemon->config->span_rate);
	if (!hub->tracker)
		return error_no_memory(err);
	carry_adopt(hub->tracker, daemon->store);

	r = sd_event_add_defer(daemon->loop, &hub->starter, start_reading, hub);
	return r < 0 ? error_set(err, r, "adding an event source") : 0;
}

static int hub_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	struct hub *hub = malloc(sizeof(*hub));
	if (!hub)
		return error_no_memory(err);
	*hub = (struct hub){
		.daemon = daemon,
		.wake_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.caught_up = PTHREAD_COND_INITIALIZER,
	};

	int r = hub_prepare(hub, err);
	if (r < 0)
		hub_free(hub, TEARDOWN_STOP);
	else
		*ret_state = hub;
	return r;
}

static void hub_reloaded(void *state)
{
	struct hub *hub = state;
	pthread_mutex_lock(&hub->lock);
	tracker_set_rate(hub->tracker, hub->daemon->config->span_rate);
	pthread_mutex_unlock(&hub->lock);
}

static void hub_metrics(void *state, struct buffer *out)
{
	struct tracker_counts counts = hub_counts(state);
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
	.start = hub_start,
	.reloaded = hub_reloaded,
	.metrics = hub_metrics,
	.free = hub_free,
};
