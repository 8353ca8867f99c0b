/* What `tracectl status` and the metrics learn of the daemon and its sessions. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/wire.h"
#include "daemon/drain/drain.h"
#include "daemon/session/internal.h"

/* The field numbers in Status. */
enum {
	STATUS_SESSIONS = 7,
	STATUS_CLOCK_READINGS = 21,
};

Tracedd__Totals totals_message(const struct trace_totals *totals, uint64_t duration_ns)
{
	Tracedd__Totals message = TRACEDD__TOTALS__INIT;
	message.events = totals->n_events;
	message.samples = totals->n_samples;
	message.lost = totals->n_lost;
	message.gaps = totals->n_gaps;
	message.bytes = totals->size_bytes;
	message.duration_ns = duration_ns;
	return message;
}

Tracedd__Totals session_totals(const struct session *session)
{
	return totals_message(&session->totals,
			      session->clock.settled_ns - session->clock.start_ns);
}

static void put_session(struct session *session, struct buffer *out)
{
	static char *const kinds[] = { "stream", "ring", "rotating" };
	bool halted = !session_state_has_sources(session->state);
	Tracedd__Totals totals = session_totals(session);
	struct status_notes notes = { TRACEDD__SESSION_STATUS__INIT, out };
	Tracedd__SessionStatus *status = &notes.message;
	status->name = session->name;
	status->kind = kinds[session->kind];
	status->owner_uid = session->owner;
	status->configured = session->configured;
	status->spec = session->spec;
	status->totals = &totals;
	status->events_per_second = halted ? 0 : session->rate.per_second;
	status->ring_used_bytes = ring_used_bytes(session->ring);
	status->ring_bytes = session_ring_bytes(session);
	status->history_ns =
		session->kind == SESSION_STREAM
			? totals.duration_ns
			: session->clock.settled_ns - session_history_start_ns(session);

	size_t begun = wire_begin(out, STATUS_SESSIONS), n_told = 0;
	for (const char *note; (note = session_next_note(session, &n_told));)
		status_note(&notes, "%s", note);
	if (halted)
		status_note(&notes, "it has stopped recording, and its history is not written yet");
	totals.lost += session->rotation.cursor.n_dropped;
	if (session->kind != SESSION_STREAM)
		saves_status(&session->saves, &notes);
	sources_status(session, &notes);
	wire_put_fields(out, &status->base);
	wire_end(out, begun);
}

Tracedd__Status *sessions_status(struct daemon *daemon, const char *name, uid_t user)
{
	Tracedd__Status status = TRACEDD__STATUS__INIT;
	status.version = TRACEDD_VERSION;
	status.pid = getpid();
	status.drain = (char *)drain_method(daemon->drain);
	status.drain_threads = drain_n_threads(daemon->drain);
	status.memory_used_bytes = budget_used_bytes(daemon->budget);
	status.memory_budget_bytes = daemon->config->memory_budget_bytes;

	Tracedd__Clocks clocks = clock_watch_clocks_at(&daemon->clock_watch, clock_boot_ns());
	status.clocks = &clocks;

	_cleanup_buffer_ struct buffer out = { 0 };
	wire_put_fields(&out, &status.base);
	clock_watch_store(&daemon->clock_watch, STATUS_CLOCK_READINGS, &out);
	for (struct session *session = daemon->sessions; session; session = session->next)
		if (!session->retired && session_is_visible_to(session, user) &&
		    (!name[0] || text_equal(name, session->name)))
			put_session(session, &out);
	return out.failed ? NULL : tracedd__status__unpack(NULL, out.size, out.data);
}
