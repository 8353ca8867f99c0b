/* Prints rows as they come, as JSON Lines or as a table. It keeps none of them. */
#pragma once

#include "client/stalls/row.h"

/* Zero-initialise, and set `json`. */
struct listing {
	bool json;
	uint64_t n_printed;
	struct buffer out;

	/* What the columns have to hold. */
	size_t unit_width, mechanism_width, host_width;
	uint64_t now_ns;
	uint64_t host_hash;
	bool has_rows, has_hosts, has_dates;
};

void listing_deinit(struct listing *listing);

/* Makes room in the columns for a row that will be printed. */
void listing_measure(struct listing *listing, const struct stall_row *row);

/* A stall_row_visitor. Its output is held back until there is enough, or listing_flush(). */
_must_check_ int listing_print(const struct stall_row *row, void *listing, struct error *err);
_must_check_ int listing_flush(struct listing *listing, struct error *err);
