/* The source behind --sample and --off-cpu. */
#pragma once

#include "daemon/source/source.h"

extern const struct source_type perf_source;
