/* What changed between two ranges, in how their threads spent their time. */
#pragma once

#include "client/base/scope.h"
#include "common/base/json.h"

#define CHANGES_FOR_PAGE_MAX 10000

enum {
	SIDE_GOOD,
	SIDE_BAD,
	N_SIDES
};

struct diff_request {
	const struct invocation *call;
	struct diff_side {
		struct trace_file *file;
		struct scope scope;
	} sides[N_SIDES];
	enum group_by by;
	size_t max_rows;
};

/* As text, or as JSON if the call asks for that; and into the open object `for_page`, or NULL. */
_must_check_ int changes_put(const struct diff_request *request, struct buffer *out,
			     struct json *for_page, struct error *err);
