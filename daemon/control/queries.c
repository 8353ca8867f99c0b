/* The requests that change nothing. */
#include "common/base/wire.h"
#include "common/control/session_options.h"
#include "daemon/control/connection.h"
#include "daemon/core/services.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/source/event_set.h"
#include "daemon/stall_log/stall_log.h"

/* The field of EventList. */
enum {
	LIST_ITEMS = 1
};

int query_status(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	const char *name = request->status->name;
	struct session *session;
	int r = name[0] ? request_find_session(connection, name, &session, err) : 0;
	if (r < 0)
		return r;

	_cleanup_message_ Tracedd__Status *status =
		sessions_status(connection->daemon, name, connection->user);
	if (!status)
		return error_no_memory(err);
	connection_answer(connection, RESPONSE(STATUS, status, status), -1);
	return 0;
}

int query_stall_log(struct connection *connection, const Tracedd__Request *request,
		    struct error *err)
{
	_cleanup_close_ int fd = stall_log_open(connection->daemon, request->stall_log->index, err);
	if (fd < 0)
		return fd;
	connection_answer(connection, RESPONSE(DONE, done, &(Tracedd__Empty)TRACEDD__EMPTY__INIT),
			  fd);
	return 0;
}

int query_events(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	const char *pattern = request->events->pattern;
	if (strlen(pattern) > SESSION_TEXT_MAX_BYTES)
		return error_say(err, -E2BIG, "a pattern may have at most %d bytes",
				 SESSION_TEXT_MAX_BYTES);

	_cleanup_(event_set_deinit) struct event_set selection = { 0 };
	int r = event_set_init(&selection, tracefs_fd(connection->daemon->tracefs), err);
	if (r == 0)
		r = event_set_add_pattern(&selection, pattern[0] ? pattern : "*", NULL, err);
	if (r < 0)
		return r;

	_cleanup_buffer_ struct buffer out = { 0 };
	for (size_t i = 0; i < selection.n_events; i++) {
		const struct kernel_event *event = &selection.events[i];
		if (!event->selected)
			continue;
		size_t begun = wire_begin(&out, LIST_ITEMS);
		buffer_printf(&out, "%s/%s", event->group, event->name);
		wire_end(&out, begun);
	}

	_cleanup_message_ Tracedd__EventList *list =
		out.failed ? NULL : tracedd__event_list__unpack(NULL, out.size, out.data);
	if (!list)
		return error_no_memory(err);
	connection_answer(connection, RESPONSE(EVENTS, events, list), -1);
	return 0;
}

int query_metrics(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	services_metrics(connection->daemon, &text);
	if (text.failed)
		return error_no_memory(err);
	connection_answer(connection, RESPONSE(METRICS, metrics, (char *)buffer_text(&text)), -1);
	return 0;
}
