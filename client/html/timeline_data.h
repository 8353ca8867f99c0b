/* All that the page's timeline draws: threads, CPUs, spans, gaps and the firings of rules. */
#pragma once

#include "client/explain/timeline.h"
#include "client/html/lanes.h"

#define TIMELINE_SPANS_MAX 20000
#define TIMELINE_GAPS_MAX 10000
/* Of what is known of single steps, beside their stacks. */
#define TIMELINE_DETAILS_MAX_BYTES (2 * MIB)

/* Writes "timeline" into the request's open object. `known` tells what each wait was for. */
_must_check_ int timeline_data_put_json(const struct lanes *lanes, struct timeline *known,
					struct error *err);
