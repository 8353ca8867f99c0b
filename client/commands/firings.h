/* Trigger firings, as both `info` and `list` show them. */
#pragma once

#include "common/base/json.h"
#include "protos/records.pb-c.h"

/* Writes the array "firings". */
void firings_put_json(struct json *json, Tracedd__Firing *const *firings, size_t n_firings);
