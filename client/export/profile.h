/* Samples and waits for other tools. */
#pragma once

#include "client/model/query.h"

/* `export --format folded|pprof`, and its options: those for symbols, --by and --off-cpu. */
extern const struct option_row profile_export_options[];
_must_check_ int profile_export(const struct invocation *call, const struct trace_file *file,
				const struct scope *scope, const char *format, int fd,
				struct error *err);

_must_check_ int stack_totals_put_pprof(struct stack_totals *totals,
					const struct report_request *request, struct buffer *out,
					struct error *err);
