/*
 * Applications' spans in the daemon: one endpoint, which feeds sessions and rules. Control thread.
 */
#pragma once

#include "common/spans/span.h"
#include "daemon/source/source.h"

extern const struct daemon_service spans_service;
extern const struct source_type spans_source;

struct span_watch;

/*
 * Reports, once each, the spans whose name is or matches the glob `name` and that last `min_ns` or
 * more, among those that the session may see. A span that is still open is reported as
 * `unfinished`, ending now. `on_long` is called from the event loop and must not free a watch.
 */
_must_check_ int span_watch_new(const struct source_context *context, const char *name,
				uint64_t min_ns,
				void (*on_long)(const struct span *span, void *userdata),
				void *userdata, struct span_watch **ret, struct error *err);
void span_watch_free(struct span_watch *watch);
