/*
 * At the end of each interval of the usage log, puts the cgroups' times into the ring, and hands
 * the log a copy of the interval without its events. So the work does not grow with their number.
 */
#pragma once

#include "daemon/source/source.h"

extern const struct source_type usage_source;
