/* The source that owns a session's tracefs instance, and a pipe for each of its CPUs. */
#pragma once

#include "daemon/source/source.h"

extern const struct source_type ftrace_source;

/* Where programs can write markers into the instance. `state` is the source's. */
const char *ftrace_marker_path(const void *state);
