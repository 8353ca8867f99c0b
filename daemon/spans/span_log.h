/* A run of span records in a buffer: how they wait for their readers, and cross a restart. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/reader.h"
#include "daemon/spans/tracker.h"

/* Changes with the layout, so that a daemon ignores what another version left. */
#define SPAN_LOG_VERSION 1

/* False, with the log as it was, if memory is out. */
bool span_log_put(struct buffer *log, const struct span_record *record);
/* The strings point into the log. False at the end, and on damage, which fails the reader. */
bool span_log_next(struct reader *log, struct span_record *ret);
