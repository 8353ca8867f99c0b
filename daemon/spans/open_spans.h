/* Keeps the spans that are open across a restart, in a memfd that systemd holds meanwhile. */
#pragma once

#include "daemon/core/fd_store.h"
#include "daemon/spans/tracker.h"

/* A failure of either is logged, and costs only those spans. */
void open_spans_store(const struct tracker *tracker);
void open_spans_adopt(struct tracker *tracker, struct fd_store *store);
