/* The watcher behind the rule span:NAME:TIME. */
#include <fnmatch.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/spans/span_collector.h"

#define CHECK_US 100000
/* At a time. The rule's cooldown would suppress more anyway. */
#define FOUND_MAX_BYTES (128 * KIB)

struct span_watch {
	const struct source_context *context;
	struct span_collector *collector;
	struct subscriber subscriber;
	sd_event_source *timer;
	uint64_t min_ns, checked_ns;
	void (*on_long)(const struct span *span, void *userdata);
	void *userdata;

	struct buffer found; /* and not yet reported */
	char name[];
};

/* A narrowed session learns of a new process only on its next tick. */
static bool may_yet_see(const struct source_context *context, const struct span_record *record)
{
	return context->filter->is_narrowed && record->heard_ns >= context->clock->settled_ns;
}

/* A span is due when it is both known to us and long enough, which falls into just one check. */
static void consider(const struct span_record *record, void *userdata)
{
	struct span_watch *watch = userdata;
	const struct span *span = &record->span;
	uint64_t due_ns = MAX(span->start_ns + watch->min_ns, record->heard_ns);
	if (!span_has_duration(span) || span->end_ns - span->start_ns < watch->min_ns ||
	    due_ns <= watch->checked_ns || watch->found.size >= FOUND_MAX_BYTES)
		return;

	if ((text_equal(watch->name, span->name) || fnmatch(watch->name, span->name, 0) == 0) &&
	    (span_is_visible(watch->context, record) || may_yet_see(watch->context, record)))
		span_log_put(&watch->found, record);
}

static void report_found(struct span_watch *watch)
{
	_cleanup_buffer_ struct buffer found = watch->found;
	watch->found = (struct buffer){ 0 };

	struct reader log = reader_over(found.data, found.size);
	for (struct span_record record; span_log_next(&log, &record);) {
		if (span_is_visible(watch->context, &record))
			watch->on_long(&record.span, watch->userdata);
		else if (may_yet_see(watch->context, &record))
			span_log_put(&watch->found, &record);
	}
}

static int check(sd_event_source *timer, uint64_t now_us, void *userdata)
{
	struct span_watch *watch = userdata;
	uint64_t now_ns = span_collector_update(watch->collector, consider, watch);
	struct reader log = span_collector_unread(watch->collector, &watch->subscriber);
	for (struct span_record record; span_log_next(&log, &record);)
		consider(&record, watch);
	span_collector_consume(watch->collector, &watch->subscriber, 0);
	watch->checked_ns = now_ns;

	report_found(watch);
	return sd_event_source_set_time_relative(timer, CHECK_US);
}

int span_watch_new(const struct source_context *context, const char *name, uint64_t min_ns,
		   void (*on_long)(const struct span *span, void *userdata), void *userdata,
		   struct span_watch **ret, struct error *err)
{
	struct span_collector *collector = daemon_service_state(context->daemon, &spans_service);
	if (!collector)
		return error_say(err, -ENOTCONN,
				 "the socket for spans is not open; the daemon's log says why");
	if (strlen(name) > SPAN_NAME_MAX)
		return error_say(err, -E2BIG, "no span's name is longer than %d bytes",
				 SPAN_NAME_MAX);

	struct span_watch *watch = malloc(sizeof(*watch) + strlen(name) + 1);
	if (!watch)
		return error_no_memory(err);
	*watch = (struct span_watch){
		.context = context,
		.collector = collector,
		.min_ns = min_ns,
		.checked_ns = clock_boot_ns(),
		.on_long = on_long,
		.userdata = userdata,
	};
	memcpy(watch->name, name, strlen(name) + 1);

	int r = sd_event_add_time_relative(context->daemon->loop, &watch->timer, CLOCK_MONOTONIC,
					   CHECK_US, CHECK_US / 4, check, watch);
	if (r >= 0)
		r = sd_event_source_set_enabled(watch->timer, SD_EVENT_ON);
	if (r < 0) {
		span_watch_free(watch);
		return error_set(err, r, "adding a timer");
	}
	span_collector_subscribe(collector, &watch->subscriber);
	*ret = watch;
	return 0;
}

void span_watch_free(struct span_watch *watch)
{
	if (!watch)
		return;
	sd_event_source_disable_unref(watch->timer);
	span_collector_unsubscribe(watch->collector, &watch->subscriber);
	buffer_deinit(&watch->found);
	free(watch);
}
