/*
 * The rows of the usage log: for each interval that a trace has the cgroups' times of, and each
 * unit or container that was not idle in it. They need none of the trace's events.
 */
#pragma once

#include "common/trace/trace_file.h"

/* Further units of one interval share a row without a name. */
#define USAGE_ROWS_MAX 1024

/* Appends JSON Lines. */
_must_check_ int usage_rows_put(struct trace_file *file, struct buffer *out, struct error *err);
