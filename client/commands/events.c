/* tracectl events: the tracepoints that this kernel offers. */
#include "client/commands/connection.h"
#include "common/base/json.h"
#include "common/base/text.h"

static void put_names(struct buffer *out, const Tracedd__EventList *list, bool as_json)
{
	if (!as_json) {
		for (size_t i = 0; i < list->n_names; i++) {
			text_put_escaped(out, list->names[i], strlen(list->names[i]));
			buffer_put_text(out, "\n");
		}
		return;
	}

	struct json json = { .out = out };
	json_object(&json, NULL);
	json_array(&json, "events");
	for (size_t i = 0; i < list->n_names; i++)
		json_string(&json, NULL, list->names[i]);
	json_array_end(&json);
	json_object_end(&json);
	json_end_line(&json);
}

static int run_events(const struct invocation *call, struct error *err)
{
	Tracedd__EventsRequest events = TRACEDD__EVENTS_REQUEST__INIT;
	events.pattern = call->n_operands ? call->operands[0] : "";
	Tracedd__Request request = TRACEDD__REQUEST__INIT;
	request.command_case = TRACEDD__REQUEST__COMMAND_EVENTS;
	request.events = &events;

	_cleanup_(connection_deinit) struct connection connection = { .fd = -1 };
	_cleanup_message_ Tracedd__Response *response = NULL;
	int r = connection_open(&connection, call, NEED_ANY_DAEMON, err);
	if (r >= 0)
		r = connection_call(&connection, &request, NULL, 0,
				    TRACEDD__RESPONSE__RESULT_EVENTS, &response, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer out = { 0 };
	put_names(&out, response->events, call->json);
	return command_print(&out, err);
}

const struct command command_events = {
	.name = "events",
	.operands = "[GLOB]",
	.help = "List the events that this kernel can record",
	.details = "GLOB is anything that -e takes.\n\n"
		   "  tracectl events 'block/*'",
	.max_operands = 1,
	.run = run_events,
};
