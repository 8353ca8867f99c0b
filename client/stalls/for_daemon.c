#include "client/stalls/for_daemon.h"

#include "client/stalls/row_filter.h"
#include "client/stalls/trace_rows.h"
#include "client/stalls/usage_rows.h"
#include "common/base/json.h"

struct answer {
	struct json json;
	size_t n_rows;
};

static int put_row(const struct stall_row *row, const struct stall_place *places, void *userdata,
		   struct error *err)
{
	struct answer *answer = userdata;
	struct json *json = &answer->json;
	if (answer->n_rows++ >= DAEMON_ROWS_MAX)
		return 0;

	uint64_t end_ns = 0;
	for (size_t i = 0; i < row->count; i++)
		end_ns = MAX(end_ns, places[i].range.to_ns);
	json_object(json, NULL);
	stall_row_put_members(row, json);
	json_uint(json, "start_ns", places->range.from_ns);
	json_uint(json, "end_ns", end_ns);
	json_array(json, "stalls");
	for (size_t i = 0; i < MIN(row->count, DAEMON_PLACES_MAX); i++) {
		json_array(json, NULL);
		json_int(json, NULL, places[i].tid);
		json_uint(json, NULL, places[i].range.from_ns);
		json_uint(json, NULL, places[i].range.to_ns);
		json_array_end(json);
	}
	json_array_end(json);
	json_object_end(json);
	json_end_line(json);
	return 0;
}

int stalls_explain_for_daemon(const struct invocation *call, struct error *err)
{
	if (call->n_operands != 1)
		return error_say(err, USAGE_ERROR, "--for-daemon takes one trace");

	_cleanup_(trace_file_freep) struct trace_file *file = NULL;
	struct trace_rows_request request = { call, .is_for_daemon = true };
	struct row_filter filter;
	int r = row_filter_init(&filter, call, err);
	if (r >= 0)
		r = scope_open_file(call, &file, err);
	if (r >= 0)
		r = scope_init(&request.scope, call, file, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer out = { 0 };
	request.min_ns = filter.min_ns;
	struct answer answer = { .json.out = &out };
	r = invocation_option(call, "usage-rows")
		    ? usage_rows_put(file, &out, err)
		    : trace_rows_visit(file, &request, put_row, &answer, err);
	return r < 0 ? r : command_print(&out, err);
}
