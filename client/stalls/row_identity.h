/* What the rows of the stall log and of the usage log say alike. */
#pragma once

#include "common/base/json.h"
#include "protos/records.pb-c.h"

/* The first part of an id. */
uint64_t row_hash_boot(const Tracedd__Host *host);

/* The member "start", in UTC. */
void row_put_start(uint64_t realtime_ns, struct json *json);
