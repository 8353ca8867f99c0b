/* Says of each step, taken alone, what its thread was waiting for and who ended the wait. */
#pragma once

#include "client/explain/timeline.h"

void classify_track(struct timeline *timeline, struct track *track);

/* The same for a sleep of which only the record is known. It has no thread if memory is out. */
struct step classify_record(struct timeline *timeline, const struct stack_sample *sleep);

/* The row for where a step slept, or NULL. */
const struct known_function *classify_place(struct timeline *timeline, const struct step *step);

/* Whether it slept on the client's end of a connection. */
bool classify_is_client(const struct timeline *timeline, const struct step *step);
