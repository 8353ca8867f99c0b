/* The requests that start, stop and save sessions. Each one is journalled. */
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/session_options.h"
#include "daemon/control/audit.h"
#include "daemon/naming/naming.h"
#include "daemon/session/policy.h"

#define DEFAULT_SESSION "flight"
/* "-10min" is read a moment after it was typed. */
#define SHORTFALL_SLACK_NS (10 * NS_PER_MS)

static void pass_notes(struct connection *connection, const struct session *session)
{
	for (const char *note; (note = session_next_note(session, &connection->n_notes_told));)
		connection_warn(connection, "%s", note);
}

static void on_progress(struct waiter *waiter, const struct session *session)
{
	struct connection *connection = container_of(waiter, struct connection, waiter);
	Tracedd__Totals totals = session_totals(session);
	pass_notes(connection, session);
	connection_answer(connection, RESPONSE(PROGRESS, progress, &totals), -1);
}

static void explain_shortfall(struct connection *connection, const struct output_result *result)
{
	uint64_t asked_ns = connection->asked_from_ns;
	if (result->has_skipped_spool)
		connection_warn(connection, "the spool's disk does not answer, so the saved traces "
					    "are left out");
	if (asked_ns && result->range.from_ns > asked_ns + SHORTFALL_SLACK_NS)
		connection_warn(
			connection,
			"the history is shorter than what was asked: the trace covers only %s",
			format_time(result->range.to_ns - result->range.from_ns).text);
	struct clock_step step;
	if (wall_clock_find_step(clock_watch_clock(&connection->daemon->clock_watch), result->range,
				 &step))
		connection_warn(connection,
				"%s; the trace shows each moment by the clock as it then was",
				clock_step_describe(&step).text);
	if (result->has_holes)
		connection_warn(connection,
				"the saved traces do not cover all of that time; what is "
				"missing is marked as gaps");
}

static void on_done(struct waiter *waiter, const struct output_result *result)
{
	struct connection *connection = container_of(waiter, struct connection, waiter);
	if (connection->is_recording && connection->control->is_closing)
		connection_warn(connection, "the recording ended early, as tracedd was told to %s",
				connection->daemon->teardown == TEARDOWN_STOP ? "stop" : "restart");
	connection->is_recording = false;
	if (result->code < 0) {
		connection_refuse(connection, &result->error);
		return;
	}

	explain_shortfall(connection, result);
	Tracedd__Totals totals =
		totals_message(&result->totals, result->range.to_ns - result->range.from_ns);
	Tracedd__Finished finished = TRACEDD__FINISHED__INIT;
	finished.totals = &totals;
	finished.saved_id = (char *)result->spool_id;
	finished.has_generated_code = naming_saw_generated_code(
		daemon_service_state(connection->daemon, &naming_service), result->range.from_ns);
	connection_answer(connection, RESPONSE(FINISHED, finished, &finished), -1);
}

static int start_session(struct connection *connection, struct session_request *request,
			 struct error *err)
{
	bool is_stream = request->output_fd >= 0;
	if (!request->spec || is_stream == (request->spec->name[0] != '\0'))
		return error_say(err, -EINVAL, "`start` needs a session's name, and `record` none");

	request->owner = connection->user;
	request->client_pid = connection->pid;
	request->uprobe_fds = connection->in.fds + is_stream;
	request->n_uprobe_fds = connection->in.n_fds - is_stream;

	struct session *session;
	int r = session_start(connection->daemon, request, is_stream ? &connection->waiter : NULL,
			      &session, err);
	if (r < 0) {
		if (r == -EPERM && !connection->daemon->is_private)
			log_limited(&connection->control->refusals, "refused uid %u: %s",
				    connection->user, err->text);
		return r;
	}
	audit(connection, is_stream ? "record" : "start", session);
	connection->is_recording = is_stream;
	if (request->live)
		daemon_tick_soon(connection->daemon);

	Tracedd__Started started = TRACEDD__STARTED__INIT;
	started.name = (char *)session_name(session);
	started.marker_path = (char *)session_marker_path(session);
	pass_notes(connection, session);
	connection_answer(connection, RESPONSE(STARTED, started, &started), -1);
	return 0;
}

static int output_fd_of(const struct connection *connection, struct error *err)
{
	int fd = connection->in.n_fds > 0 ? connection->in.fds[0] : -1;
	int r = output_check_fd(fd, err);
	return r < 0 ? r : fd;
}

static int handle_record(struct connection *connection, const Tracedd__Request *request,
			 struct error *err)
{
	struct session_request wanted = {
		.spec = request->record->spec,
		.output_fd = output_fd_of(connection, err),
		.live = request->record->live,
	};
	return wanted.output_fd < 0 ? wanted.output_fd : start_session(connection, &wanted, err);
}

static int start_named(struct connection *connection, const Tracedd__Request *request,
		       struct error *err)
{
	return start_session(
		connection,
		&(struct session_request){ .spec = request->start->spec, .output_fd = -1 }, err);
}

static int handle_start(struct connection *connection, const Tracedd__Request *request,
			struct error *err)
{
	if (connection->daemon->is_private)
		return error_say(err, -ENOTSUP, "a private daemon keeps no named session");

	/* What is refused anyway need not wait for the spool. Probes are for root alone. */
	const Tracedd__SessionSpec *spec = request->start->spec;
	struct session_request wanted = { spec, connection->user, connection->pid };
	if (connection->user == 0 || !spec || !session_name_is_valid(spec->name) ||
	    spec->n_uprobes > 0 || policy_check_admission(connection->daemon, &wanted, NULL) < 0)
		return start_named(connection, request, err);
	return spool_check_start(connection, request, start_named, err);
}

/* The recording may have ended by itself a moment ago, so there need not be one. */
static int handle_finish(struct connection *connection, const Tracedd__Request *request,
			 struct error *err)
{
	if (connection->is_recording && connection->waiter.session)
		session_finish(connection->waiter.session);
	return 0;
}

int request_find_session(struct connection *connection, const char *name, struct session **ret,
			 struct error *err)
{
	*ret = session_find(connection->daemon, name);
	if (!*ret)
		return error_say(err, -ENOENT,
				 "there is no session '%.64s'; `tracectl status` lists them", name);
	if (!session_is_visible_to(*ret, connection->user))
		return error_say(err, -EPERM, "the session '%s' belongs to another user; use sudo",
				 name);
	return 0;
}

static int handle_stop(struct connection *connection, const Tracedd__Request *request,
		       struct error *err)
{
	struct session *session;
	int r = request_find_session(connection, request->stop->name, &session, err);
	if (r < 0)
		return r;
	if (!session_is_managed_by(session, connection->user))
		return error_say(err, -EPERM, "only root may stop the configured session '%s'",
				 session_name(session));

	enum session_destination destination = request->stop->discard	  ? TO_NOWHERE
					       : connection->in.n_fds > 0 ? TO_DESCRIPTOR
									  : TO_SPOOL;
	int fd = destination == TO_DESCRIPTOR ? output_fd_of(connection, err) : 0;
	if (fd < 0)
		return fd;
	audit(connection, "stop", session);
	return session_end(session, destination, fd, &connection->waiter, err);
}

static uint64_t resolve_when(const Tracedd__When *when, struct wall_clock clock,
			     struct time_range ring, uint64_t otherwise_ns)
{
	switch (when ? when->kind_case : TRACEDD__WHEN__KIND__NOT_SET) {
	case TRACEDD__WHEN__KIND_AFTER_START_NS:
		return ring.from_ns + MIN(when->after_start_ns, ring.to_ns);
	case TRACEDD__WHEN__KIND_BEFORE_NOW_NS:
		return clock_minus(ring.to_ns, when->before_now_ns);
	case TRACEDD__WHEN__KIND_REALTIME_NS:
		return MIN(wall_clock_boot_ns(clock, when->realtime_ns), clock_boot_ns());
	case TRACEDD__WHEN__KIND_BOOT_NS:
		return MIN(when->boot_ns, clock_boot_ns());
	default:
		return otherwise_ns;
	}
}

static int handle_snapshot(struct connection *connection, const Tracedd__Request *request,
			   struct error *err)
{
	const Tracedd__SnapshotRequest *asked = request->snapshot;
	struct session *session;
	int fd = output_fd_of(connection, err);
	int r = fd < 0 ? fd
		       : request_find_session(connection,
					      asked->name[0] ? asked->name : DEFAULT_SESSION,
					      &session, err);
	if (r < 0)
		return r;

	struct time_range ring = session_catch_up(session);
	struct wall_clock clock = clock_watch_clock(&connection->daemon->clock_watch);
	struct time_range range = { .to_ns = resolve_when(asked->to, clock, ring, ring.to_ns) };
	range.to_ns = MIN(range.to_ns, ring.to_ns);
	range.from_ns = resolve_when(asked->from, clock, ring,
				     range.to_ns > ring.from_ns ? ring.from_ns : 0);
	connection->asked_from_ns = asked->from ? MAX(range.from_ns, 1) : 0;
	if (range.to_ns <= session_start_ns(session))
		return error_say(err, -ERANGE, "that time is before the session started, %s ago",
				 format_time(clock_boot_ns() - session_start_ns(session)).text);
	if (range.from_ns > range.to_ns)
		return error_say(err, -ERANGE, "--from must be in the past, and before --to");

	audit(connection, "snapshot", session);
	return session_snapshot(session, range, fd, connection->user, &connection->waiter, err);
}

/* As good as a snapshot, which any member may take, and limited by the session's own caps. */
static int handle_trigger(struct connection *connection, const Tracedd__Request *request,
			  struct error *err)
{
	struct session *session;
	int r = request_find_session(connection, request->trigger->name, &session, err);
	if (r == 0)
		r = session_trigger(session, connection->user, request->trigger->reason, err);
	if (r < 0)
		return r;

	if (r > 0)
		connection_warn(connection, "%s", err->text);
	else
		audit(connection, "trigger", session);
	connection_answer(connection, RESPONSE(DONE, done, &(Tracedd__Empty)TRACEDD__EMPTY__INIT),
			  -1);
	return 0;
}

static int handle_names(struct connection *connection, const Tracedd__Request *request,
			struct error *err)
{
	_cleanup_close_ int fd = naming_answer(
		daemon_service_state(connection->daemon, &naming_service), connection->user, err);
	if (fd < 0)
		return fd;
	connection_answer(connection, RESPONSE(DONE, done, &(Tracedd__Empty)TRACEDD__EMPTY__INIT),
			  fd);
	return 0;
}

int request_handle(struct connection *connection, const Tracedd__Request *request,
		   struct error *err)
{
	static request_handler *const handlers[] = {
		[TRACEDD__REQUEST__COMMAND_RECORD] = handle_record,
		[TRACEDD__REQUEST__COMMAND_FINISH] = handle_finish,
		[TRACEDD__REQUEST__COMMAND_START] = handle_start,
		[TRACEDD__REQUEST__COMMAND_STOP] = handle_stop,
		[TRACEDD__REQUEST__COMMAND_SNAPSHOT] = handle_snapshot,
		[TRACEDD__REQUEST__COMMAND_STATUS] = query_status,
		[TRACEDD__REQUEST__COMMAND_LIST] = query_list,
		[TRACEDD__REQUEST__COMMAND_FETCH] = query_fetch,
		[TRACEDD__REQUEST__COMMAND_TRIGGER] = handle_trigger,
		[TRACEDD__REQUEST__COMMAND_EVENTS] = query_events,
		[TRACEDD__REQUEST__COMMAND_METRICS] = query_metrics,
		[TRACEDD__REQUEST__COMMAND_DOCTOR] = query_doctor,
		[TRACEDD__REQUEST__COMMAND_STALL_LOG] = query_stall_log,
		[TRACEDD__REQUEST__COMMAND_NAMES] = handle_names,
	};
	size_t command = request->command_case;
	if (command >= ARRAY_SIZE(handlers) || !handlers[command])
		return error_say(
			err, -EOPNOTSUPP,
			"this tracedd does not know that request; upgrade it and restart it");

	if (command != TRACEDD__REQUEST__COMMAND_FINISH) {
		connection->waiter = (struct waiter){ .done = on_done, .progress = on_progress };
		connection->asked_from_ns = connection->n_notes_told = 0;
	}
	return handlers[command](connection, request, err);
}
