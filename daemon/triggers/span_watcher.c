/* span: rules. */
#include "daemon/triggers/watcher.h"

static int span_watcher_start(struct watch_host *host, const struct rule *const *rules,
			      size_t n_rules, void **ret_state, struct error *err)
{
	return error_say(err, -EOPNOTSUPP, "this daemon does not collect spans");
}

const struct watcher_type span_watcher = { .start = span_watcher_start };
