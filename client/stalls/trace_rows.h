/* The stalls of a trace, as rows. */
#pragma once

#include "client/model/request.h"
#include "client/stalls/folding.h"

struct trace_rows_request {
	const struct invocation *call;
	struct scope scope; /* its range is in the trace's time */
	uint64_t min_ns; /* 0 for the default */
	const char *trace_id; /* may be NULL */
	/* On one thread, opening no binary, and leaving out whatever may have been idleness. */
	bool is_for_daemon;
};

/* Of the machine that `file` shows. Like stalls are folded, and the worst row comes first. */
_must_check_ int trace_rows_visit(struct trace_file *file, const struct trace_rows_request *request,
				  folded_visitor *visit, void *userdata, struct error *err);

/* The same for a caller that has a model of the file, and itself starts again after damage. */
_must_check_ int trace_rows_of_model(const struct report_request *survey,
				     const struct trace_rows_request *request,
				     folded_visitor *visit, void *userdata, struct error *err);
