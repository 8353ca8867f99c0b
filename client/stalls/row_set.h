/*
 * Gathers rows from any number of sources, and gives each id once, in time order. Memory is
 * bounded: what does not fit goes to temporary files.
 */
#pragma once

#include "client/stalls/row.h"
#include "client/stalls/sorter.h"

struct row_set {
	int fd;
	uint64_t stored_bytes;
	struct buffer rows; /* packed; those that follow the file's */
	struct sorter by_id;
};

#define ROW_SET_INIT ((struct row_set){ .fd = -1, .by_id.fd = -1 })

void row_set_deinit(struct row_set *set);

/* A stall_row_visitor. Of two with one id it keeps the longer, or else the one with a trace. */
_must_check_ int row_set_add(const struct stall_row *row, void *set, struct error *err);

/* Once. */
_must_check_ int row_set_visit(struct row_set *set, stall_row_visitor *visit, void *userdata,
			       struct error *err);
