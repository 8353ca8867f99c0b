/* Turns the record of a tracepoint, as the kernel wrote it, into the facts of a firing. */
#pragma once

#include "common/kernel/format.h"
#include "daemon/triggers/firing.h"

/*
 * Sets `detail` to the fields, as name=value. An event with a `pid` field is about that thread,
 * which then becomes the victim.
 */
void event_record_describe(const struct format *format, const uint8_t *record, size_t size,
			   struct firing *firing);
