/* Tells the reader that the wall clock was set. */
#pragma once

#include "client/base/sentences.h"
#include "common/base/json.h"
#include "common/trace/wall_clock.h"

/* Each of these is of the steps from `from_ns` on, and says nothing if there are none. */
void clock_steps_note(struct wall_clock clock, uint64_t from_ns, struct sentences *notes);
void clock_steps_warn(struct wall_clock clock, uint64_t from_ns);

/* The array "clock_steps". */
void clock_steps_put_json(struct wall_clock clock, struct json *json);
