/* The session part behind --sample and --off-cpu. */
#pragma once

#include "daemon/session/part.h"

extern const struct session_part perf_part;
