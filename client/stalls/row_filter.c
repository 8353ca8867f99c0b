#include "client/stalls/row_filter.h"

#include "common/base/quantity.h"
#include "common/base/text.h"

int row_filter_init(struct row_filter *filter, const struct invocation *call, struct error *err)
{
	*filter = (struct row_filter){ 0 };
	const char *min = invocation_option(call, "min");
	if (min && quantity_parse_time(min, &filter->min_ns, err) < 0)
		return error_prefix(err, USAGE_ERROR, "--min");
	return scope_init_timeless(&filter->scope, call, err);
}

static bool has_unit(const char *glob, const struct stall_row *row)
{
	if (scope_label_matches(glob, BY_UNIT, row->unit))
		return true;
	for (const char *at = row->other_units ?: ""; *at; at += *at == ' ') {
		char unit[LABEL_BYTES];
		size_t length = strcspn(at, " ");
		text_copy(unit, MIN(sizeof(unit), length + 1), at);
		if (scope_label_matches(glob, BY_UNIT, unit))
			return true;
		at += length;
	}
	return false;
}

bool row_filter_has(const struct row_filter *filter, const struct stall_row *row)
{
	const struct scope *scope = &filter->scope;
	return row->duration_ns >= filter->min_ns &&
	       time_range_touches(scope->range, row->start_ns, stall_row_end_ns(row)) &&
	       (scope->tid < 0 || scope->tid == row->tid) &&
	       (scope->pid < 0 || scope->pid == row->pid) &&
	       scope_label_matches(scope->comm, BY_THREAD, row->comm) &&
	       has_unit(scope->unit, row) &&
	       scope_label_matches(scope->container, BY_CONTAINER, row->container) &&
	       scope_label_matches(scope->pod, BY_POD, row->pod);
}
