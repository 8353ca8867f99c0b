/* What `tracectl report` hands to one report. */
#pragma once

#include "client/base/scope.h"
#include "common/base/json.h"

struct model;
struct sentences;
struct symbolizer;

struct report_request {
	const struct invocation *call;
	const struct trace_file *file;
	struct scope scope;
	enum group_by by;
	unsigned n_threads; /* for the pool */
	size_t max_rows; /* of each table: --top; SIZE_MAX for all, the default with --json */

	struct model *model;
	struct symbolizer *symbolizer;
	struct sentences *notes; /* what the reader should know; printed last */

	struct buffer *out;
	/* With --json, writes to `out`, inside an object that the caller opens and closes. */
	struct json *json;
};
