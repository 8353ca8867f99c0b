/* The waits for a CPU within SCOPE, counted by when they began and how long they were. */
#pragma once

#include "client/model/query.h"

#define HEAT_COLUMNS 120
/* Row 0 is up to a microsecond, and each further one doubles. The last has no upper end. */
#define HEAT_ROWS 28

struct heat {
	struct heat_cell {
		uint64_t n_waits;
		struct interval longest;
	} cells[HEAT_COLUMNS][HEAT_ROWS];
	uint64_t n_whole; /* those that `report sched` counts */
};

/* `heat` starts zeroed. */
_must_check_ int heat_measure(struct heat *heat, const struct report_request *request,
			      struct error *err);

/* Writes "heat" into the request's open object. */
void heat_put_json(const struct heat *heat, const struct report_request *request);
