/* The part that owns a session's tracefs instance, and a pipe for each of its CPUs. */
#pragma once

#include "daemon/source/source.h"

extern const struct source_type ftrace_source;
