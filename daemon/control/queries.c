/* The requests that change nothing. */
#include <limits.h>

#include "common/base/text.h"
#include "common/control/session_options.h"
#include "common/trace/trace_file.h"
#include "daemon/control/connection.h"
#include "daemon/core/services.h"
#include "daemon/ftrace/tracefs.h"
#include "daemon/session/policy.h"
#include "daemon/stall_log/stall_log.h"

/* The field of both SavedList and EventList. */
enum {
	LIST_ITEMS = 1
};
#define LISTED_MAX_BYTES (CONTROL_RESPONSE_MAX_BYTES / 2)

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

/* Returns a descriptor of a saved trace that the client may read. */
static int open_saved(struct connection *connection, const char *id, Tracedd__Header **ret_header,
		      struct error *err)
{
	_cleanup_close_ int fd = spool_open(connection->daemon->spool, id, err);
	int r = fd < 0 ? fd : trace_file_read_header(fd, ret_header, err);
	if (r < 0)
		return r;
	if (!policy_may_read(*ret_header, connection->user))
		return error_say(err, -EPERM, "the trace %s belongs to another user; use sudo", id);
	return take_fd(fd);
}

static void put_saved(struct connection *connection, const struct spool_file *file,
		      struct buffer *out)
{
	_cleanup_message_ Tracedd__Header *header = NULL;
	_cleanup_close_ int fd = open_saved(connection, file->id, &header, NULL);
	if (fd < 0 || !header->clocks || !header->spec)
		return;

	char path[PATH_MAX];
	spool_path(connection->daemon->spool, file->id, path, sizeof(path));
	uint64_t boot_realtime_ns = header->clocks->realtime_ns - header->clocks->boot_ns;

	Tracedd__Saved saved = TRACEDD__SAVED__INIT;
	saved.id = (char *)file->id;
	saved.session = header->spec->name;
	saved.path = path;
	saved.bytes = file->size_bytes;
	saved.start_realtime_ns = boot_realtime_ns + header->start_ns;
	saved.end_realtime_ns = boot_realtime_ns + header->end_ns;
	saved.reason = header->reason;
	saved.firings = header->firings;
	saved.n_firings = header->n_firings;
	wire_put_message(out, LIST_ITEMS, &saved.base);
}

int query_list(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	const char *name = request->list->name;
	_cleanup_(spool_listing_deinit) struct spool_listing listing = { 0 };
	int r = spool_list(connection->daemon->spool, name[0] ? name : NULL, &listing, err);
	if (r < 0)
		return r;
	if (name[0] && listing.n_files == 0 && !session_find(connection->daemon, name))
		connection_warn(connection, "there is no session '%.64s'", name);

	_cleanup_buffer_ struct buffer out = { 0 };
	size_t i = 0;
	for (; i < listing.n_files && out.size < LISTED_MAX_BYTES; i++)
		put_saved(connection, &listing.files[i], &out);
	if (i < listing.n_files)
		connection_warn(connection, "%zu more traces are not listed; name one session",
				listing.n_files - i);

	_cleanup_message_ Tracedd__SavedList *list =
		out.failed ? NULL : tracedd__saved_list__unpack(NULL, out.size, out.data);
	if (!list)
		return error_no_memory(err);
	connection_answer(connection, RESPONSE(LIST, list, list), -1);
	return 0;
}

int query_fetch(struct connection *connection, const Tracedd__Request *request, struct error *err)
{
	_cleanup_message_ Tracedd__Header *header = NULL;
	_cleanup_close_ int fd = open_saved(connection, request->fetch->id, &header, err);
	if (fd < 0)
		return fd;

	lseek(fd, 0, SEEK_SET);
	log_info("fetch %s by uid %u (pid %d)", request->fetch->id, connection->user,
		 connection->pid);
	connection_answer(connection, RESPONSE(DONE, done, &(Tracedd__Empty)TRACEDD__EMPTY__INIT),
			  fd);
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
