/* Turns a line of a stall log into a row. One parser serves one thread. */
#pragma once

#include "client/stalls/row.h"

/* Zero-initialise to start. */
struct row_parser {
	struct json_tokener *tokener;
	void *object; /* what the last row borrows from */
};

void row_parser_deinit(struct row_parser *parser);

/*
 * Gives 1 and a row that lasts until the next call, or 0 for a blank line. -EBADMSG means that the
 * line is no row, and -EPROTO that it is of a later version.
 */
_must_check_ int row_parse(struct row_parser *parser, const char *line, size_t size,
			   struct stall_row *ret);
