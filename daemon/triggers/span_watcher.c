/* span: rules. */
#include "common/base/quantity.h"
#include "daemon/spans/spans.h"
#include "daemon/triggers/watcher.h"

struct span_watcher {
	struct watch_host *host;
	const struct rule *rule;
	struct span_watch *watch;
};

static void on_long_span(const struct span *span, void *userdata)
{
	struct span_watcher *watcher = userdata;
	struct firing firing = firing_of(watcher->rule, span->end_ns);
	firing.value_ns = span->end_ns - span->start_ns;
	firing.tid = span->tid ?: span->pid;
	firing.pid = span->pid;
	text_copy(firing.span_id, sizeof(firing.span_id), span_label(span).text);
	snprintf(firing.detail, sizeof(firing.detail), "%s took %s%s", span->name,
		 format_time(firing.value_ns).text, span->unfinished ? ", and had not ended" : "");
	watcher->host->fire(watcher->host, &firing);
}

static int span_watcher_start(struct watch_host *host, const struct rule *const *rules,
			      size_t n_rules, void **ret_state, struct error *err)
{
	struct span_watcher *watcher = *ret_state = calloc(1, sizeof(*watcher));
	if (!watcher)
		return error_no_memory(err);
	watcher->host = host;
	watcher->rule = rules[0];
	return span_watch_new(host->context, rules[0]->subject, rules[0]->threshold_ns,
			      on_long_span, watcher, &watcher->watch, err);
}

static void span_watcher_free(void *state)
{
	struct span_watcher *watcher = state;
	span_watch_free(watcher->watch);
	free(watcher);
}

const struct watcher_type span_watcher = {
	.start = span_watcher_start,
	.free = span_watcher_free,
};
