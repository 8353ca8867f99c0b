/* The watcher behind the rule span:NAME:TIME. */
#include <fnmatch.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/spans/hub.h"

#define CHECK_US 100000
/* In one check. The rule's cooldown would suppress more anyway. */
#define REPORTS_MAX 64

struct span_watch {
	struct session *session;
	struct hub *hub;
	struct subscriber subscriber;
	sd_event_source *timer;
	uint64_t min_ns, checked_ns;
	void (*on_long)(const struct span *span, void *userdata);
	void *userdata;

	struct buffer found;
	size_t n_found;
	char name[];
};

/* A span is due when it is both known to us and long enough, which falls into just one check. */
static void consider(const struct span_record *record, void *userdata)
{
	struct span_watch *watch = userdata;
	const struct span *span = &record->span;
	uint64_t due_ns = MAX(span->start_ns + watch->min_ns, record->heard_ns);
	if (!span_has_duration(span) || span->end_ns - span->start_ns < watch->min_ns ||
	    due_ns <= watch->checked_ns || watch->n_found >= REPORTS_MAX)
		return;

	if ((text_equal(watch->name, span->name) || fnmatch(watch->name, span->name, 0) == 0) &&
	    session_sees_span(watch->session, record))
		watch->n_found += span_log_put(&watch->found, record);
}

static int check(sd_event_source *timer, uint64_t now_us, void *userdata)
{
	struct span_watch *watch = userdata;
	struct span_record record;

	uint64_t now_ns = hub_collect(watch->hub, consider, watch);
	struct reader log = hub_unread(watch->hub, &watch->subscriber);
	while (span_log_next(&log, &record))
		consider(&record, watch);
	hub_consume(watch->hub, &watch->subscriber);
	watch->checked_ns = now_ns;

	struct reader found = reader_over(watch->found.data, watch->found.size);
	while (span_log_next(&found, &record))
		watch->on_long(&record.span, watch->userdata);
	buffer_clear(&watch->found);
	watch->n_found = 0;
	return sd_event_source_set_time_relative(timer, CHECK_US);
}

int span_watch_new(struct session *session, const char *name, uint64_t min_ns,
		   void (*on_long)(const struct span *span, void *userdata), void *userdata,
		   struct span_watch **ret, struct error *err)
{
	struct hub *hub = daemon_service_state(session->daemon, &spans_service);
	if (!hub)
		return error_say(err, -ENOTCONN,
				 "the socket for spans is not open; the daemon's log says why");
	if (strlen(name) > SPAN_NAME_MAX)
		return error_say(err, -E2BIG, "no span's name is longer than %d bytes",
				 SPAN_NAME_MAX);

	struct span_watch *watch = malloc(sizeof(*watch) + strlen(name) + 1);
	if (!watch)
		return error_no_memory(err);
	*watch = (struct span_watch){
		.session = session,
		.hub = hub,
		.min_ns = min_ns,
		.checked_ns = clock_boot_ns(),
		.on_long = on_long,
		.userdata = userdata,
	};
	memcpy(watch->name, name, strlen(name) + 1);

	int r = sd_event_add_time_relative(session->daemon->loop, &watch->timer, CLOCK_MONOTONIC,
					   CHECK_US, CHECK_US / 4, check, watch);
	if (r >= 0)
		r = sd_event_source_set_enabled(watch->timer, SD_EVENT_ON);
	if (r < 0) {
		span_watch_free(watch);
		return error_set(err, r, "adding a timer");
	}
	hub_subscribe(hub, &watch->subscriber);
	*ret = watch;
	return 0;
}

void span_watch_free(struct span_watch *watch)
{
	if (!watch)
		return;
	sd_event_source_disable_unref(watch->timer);
	hub_unsubscribe(watch->hub, &watch->subscriber);
	buffer_deinit(&watch->found);
	free(watch);
}
