/* The page's block for rows of stalls that come from logs, or from several traces. */
#pragma once

#include "client/base/command.h"
#include "client/stalls/row.h"

/* The page lists the latest rows. Its totals are of all. */
#define STALLS_BLOCK_ROWS_MAX 10000
#define STALLS_BLOCK_WARNINGS_MAX 10

struct stalls_block;

/* From now on it keeps the warnings that are logged, since they say what the rows lack. */
_must_check_ int stalls_block_new(struct stalls_block **ret, struct error *err);
void stalls_block_free(struct stalls_block *block);

/* The oldest first. */
_must_check_ int stalls_block_add(struct stalls_block *block, const struct stall_row *row,
				  struct error *err);

/* Appends the block to `data`. Ends the adding. */
void stalls_block_put(struct stalls_block *block, const struct invocation *call,
		      struct buffer *data);
