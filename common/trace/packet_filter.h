/*
 * Cuts the packets of a chunk of samples, spans or counters down to a range of time. A packet goes
 * by its timestamp, and the two halves of a slice both go by its end. Of a packet that is left out,
 * whatever later packets may rely on stays: interned data, defaults and track descriptors.
 */
#pragma once

#include "common/trace/chunk_trim.h"

/*
 * Replaces the content of `out`; it is empty if nothing of the range is there. `info` gets the new
 * count and, unless `out` is empty, the new times.
 */
_must_check_ int packets_filter(struct reader packets, const struct chunk_change *change,
				struct chunk_info *info, struct buffer *out, struct error *err);
