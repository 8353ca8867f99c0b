/*
 * Who a thread was waiting for, where no task ended the wait: it timed out, or is still going on.
 * The answer is an inference, and is NULL wherever the evidence is thin.
 */
#pragma once

#include "client/explain/timeline.h"

/* `step` is the last sleep of the wait, and `range` all of it. */
const struct thread *awaited_infer(struct timeline *timeline, const struct step *step,
				   struct time_range range);
