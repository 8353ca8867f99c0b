/* Reads how often each softirq has run on each CPU. */
#pragma once

#include "daemon/stalls/evidence_chunk.h"

/* `text` is that of /proc/softirqs. Writes into the open packet. */
void softirq_readings_put(const char *text, struct buffer *out);
