/*
 * The page's block for one trace. Its figures are the JSON of `why`, `stalls` and the reports
 * themselves, so the page cannot differ from the command line.
 */
#pragma once

#include "client/explain/explanation.h"

#define PAGE_THREAD_ROWS_MAX 20000

/* Appends a block of that name to `data`. `why` is the answer that the page opens on. */
_must_check_ int trace_block_put(const struct report_request *request, struct explanation *why,
				 const char *name, struct buffer *data, struct error *err);

/* The same for a command that has no model of the file and no answer yet. */
_must_check_ int trace_block_put_file(const struct invocation *call, struct trace_file *file,
				      const struct scope *scope, const char *name,
				      struct buffer *data, struct error *err);
