/* The source that puts per-CPU use, memory and pressure beside the events, as Perfetto's SysStats.
 */
#pragma once

#include "daemon/source/source.h"

extern const struct source_type counters_source;
