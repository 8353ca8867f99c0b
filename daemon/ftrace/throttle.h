/* --max-rate: a bucket that holds a second's worth of events. Overdrawing it earns a pause. */
#pragma once

#include "common/base/macros.h"

#define THROTTLE_PAUSE_MAX_NS (10 * NS_PER_S)

/* Zero-initialise to start. */
struct throttle {
	uint64_t n_seen, seen_ns;
	double overdrawn; /* events beyond the rate, so far */
};

/* Takes the running total of events. Returns whether recording should be paused now. */
bool throttle_update(struct throttle *throttle, uint64_t rate, uint64_t n_total, uint64_t now_ns);
