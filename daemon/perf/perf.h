/* The session part behind --sample and --off-cpu. */
#pragma once

#include "daemon/source/source.h"

extern const struct session_part perf_part;
