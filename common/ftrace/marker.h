/* Perfetto makes slices and counters of some trace_marker texts, and counts the rest as errors. */
#pragma once

#include "common/base/macros.h"

/* Whether the text is one of `B|pid|name`, `E`, `C|pid|name|number` and their kin. */
bool marker_is_systrace(const void *text, size_t size);
