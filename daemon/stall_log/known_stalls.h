/*
 * The latest stalls that have been dealt with. The explainer sees a stall again while it goes on,
 * and where two of its traces overlap.
 */
#pragma once

#include "daemon/stall_log/row.h"

#define KNOWN_STALLS_MAX 2048
#define KNOWN_ROWS_MAX 128

struct known_stall {
	struct row_stall stall;
	size_t row_number; /* of the last row that stood for it, from 1; or 0 */
};

/* Zero it. */
struct known_stalls {
	struct known_stall items[KNOWN_STALLS_MAX];
	size_t n_added;
	struct json_object *rows[KNOWN_ROWS_MAX];
	size_t n_rows;
};

void known_stalls_deinit(struct known_stalls *known);
/* The one of that thread which overlaps it, or NULL. */
struct known_stall *known_stalls_find(struct known_stalls *known, struct row_stall stall);
struct known_stall *known_stalls_add(struct known_stalls *known, struct row_stall stall);

struct row_news {
	uint64_t n_stalls, total_ns;
};

/*
 * Takes in a row's stalls, and says what is new in them. It rewrites a row that continues an
 * earlier one, or that shares stalls with one. False if the row adds nothing.
 */
bool known_stalls_take_row(struct known_stalls *known, struct json_object *row,
			   struct row_news *ret);
