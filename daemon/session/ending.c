/* The end of a session: halt it, finish rotating, write the history out, free it. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "daemon/core/closer.h"
#include "daemon/core/spawn.h"
#include "daemon/jobs/jobs.h"
#include "daemon/session/internal.h"
#include "daemon/session/policy.h"

/* A file is written from its oldest chunk on, and the newest must be there by the deadline. */
#define HASTY_SAVE_MAX_BYTES (64 * MIB)

static void stop_recording(struct session *session)
{
	turns_allow_setup(&session->daemon->turns);
	session_state_change(&session->state, SESSION_STOPPING);
	sources_call(session, disable);
	session_sync(session, true);
	session_state_change(&session->state, SESSION_WRITING);

	if (session->stream) {
		output_feed(session->stream,
			    &(struct output_batch){ .end_offset = session->ring->log.end,
						    .closing_ns = session->clock.settled_ns });
		return; /* its sources go once its client has been answered */
	}
	stored_state_write(session);
	sources_free(session, TEARDOWN_STOP);
}

/* The history stays, for another try. */
static void give_up(struct session *session)
{
	closer_take(session->daemon->closer, session->owner, &session->ending.fd, 1);
	session->ending = (struct ending){ .fd = -1 };
	session_state_change(&session->state, SESSION_HALTED);
}

static void conclude(struct session *session, const struct output_result *result)
{
	struct waiter *waiter = take_ptr(session->waiter);
	closer_take(session->daemon->closer, session->owner, &session->ending.fd, 1);

	struct output_result outcome = *result;
	const struct daemon *daemon = session->daemon;
	bool has_successor = daemon->is_stopping && daemon->teardown == TEARDOWN_HAND_OVER;
	bool stays = result->code < 0 && session->kind != SESSION_STREAM &&
		     (!session->retired || has_successor);
	if (stays && !session->retired)
		error_append(
			&outcome.error,
			"the session has stopped and keeps its history: run `tracectl stop %s` "
			"again with another output, or with --discard",
			session->name);
	if (result->code < 0 && !waiter)
		log_error("the history of %s is %s: %s", session->name, stays ? "unsaved" : "lost",
			  outcome.error.text);

	/*
	 * The kernel takes many grace periods to remove an instance. A recording that went well
	 * does not wait for that, unless it has patched code; any other answer means that nothing
	 * is left.
	 */
	bool answer_first = session->kind == SESSION_STREAM && result->code == 0 &&
			    !(session->sensitive & SENSITIVE_PROBES);
	if (waiter) {
		waiter->session = NULL;
		if (session->kind == SESSION_STREAM)
			waiter->progress(waiter, session);
	}
	if (waiter && answer_first)
		waiter->done(waiter, &outcome);
	if (stays)
		give_up(session);
	else
		session_free(session, TEARDOWN_STOP);
	if (waiter && !answer_first)
		waiter->done(waiter, &outcome);
}

void ending_on_written(const struct output_result *result, void *userdata)
{
	struct session *session = userdata;
	session->stream = session->ending.output = NULL;
	conclude(session, result);
}

static int write_history(struct session *session, struct error *err)
{
	struct cut cut = {
		.reason = "stop",
		.range = { session_history_start_ns(session), session->clock.settled_ns },
		.fd = session->ending.fd,
		.user = session->owner,
		.handler = ending_on_written,
		.userdata = session,
		.is_redone = session->retired,
		/* Nobody is there to stop it again. */
		.retry_until_ns = session->retired ? clock_boot_ns() + SAVE_RETRY_NS : 0,
	};
	if (session->ending.destination == TO_SPOOL_IN_HASTE) {
		ring_evict(session->ring, HASTY_SAVE_MAX_BYTES, UINT64_MAX);
		cut.reason = "shutdown";
		cut.range.from_ns =
			MAX(session_history_start_ns(session),
			    clock_minus(cut.range.to_ns, session->daemon->config->save_on_stop_ns));
	}
	return session_cut(session, &cut, &session->ending.output, err);
}

static bool writes_history(const struct session *session)
{
	switch (session->ending.destination) {
	case TO_DESCRIPTOR:
		return true;
	case TO_SPOOL:
		return session->kind == SESSION_RING;
	case TO_SPOOL_IN_HASTE:
		return session->kind == SESSION_RING && session->daemon->config->save_on_stop_ns;
	default:
		return false;
	}
}

void ending_advance(struct session *session, const struct output_result *last)
{
	struct ending *ending = &session->ending;
	if (session->stream || session->rotation.output)
		return;

	struct output_result result = { .spool_id = "" };
	if (session->kind == SESSION_ROTATING && ending->destination != TO_NOWHERE &&
	    !ending->has_rotated && session->rotation.cursor.from_ns < session->clock.settled_ns) {
		ending->has_rotated = true;
		result.code = rotation_start(session, &result.error);
		if (result.code == 0)
			return;
	} else if (last) {
		result = *last;
	}

	if (writes_history(session)) {
		result.code = write_history(session, &result.error);
		if (result.code == 0)
			return;
	}
	if (ending->destination == TO_NOWHERE)
		result = (struct output_result){ .spool_id = "" };
	conclude(session, &result);
}

static bool can_end(const struct session *session)
{
	return session->state == SESSION_RECORDING || session->state == SESSION_HALTED;
}

static void begin(struct session *session, enum session_destination destination)
{
	session->ending.destination = destination;
	if (session->state == SESSION_RECORDING)
		stop_recording(session);
	else
		session_state_change(&session->state, SESSION_WRITING);
	ending_advance(session, NULL);
}

int session_end(struct session *session, enum session_destination destination, int fd,
		struct waiter *waiter, struct error *err)
{
	if (!can_end(session))
		return error_say(err, -EALREADY, "the session '%s' is being stopped already",
				 session->name);
	if (destination == TO_DESCRIPTOR) {
		session->ending.fd = spawn_keep_clear(fd);
		if (session->ending.fd < 0)
			return error_set(err, session->ending.fd,
					 "keeping the output's descriptor");
	}

	session->waiter = waiter;
	waiter->session = session;
	begin(session, destination);
	return 0;
}

void session_finish(struct session *session)
{
	if (session->state == SESSION_RECORDING)
		begin(session, TO_SPOOL);
}

void session_retire(struct session *session, enum session_destination destination)
{
	session->retired = true;
	if (can_end(session))
		begin(session, destination);
}

void sessions_shut_down(struct daemon *daemon)
{
	for (struct session *session = daemon->sessions, *next; session; session = next) {
		next = session->next;
		if (daemon->teardown == TEARDOWN_STOP || session->kind == SESSION_STREAM)
			session_retire(session, TO_SPOOL_IN_HASTE);
	}
}

static void hand_over(struct session *session)
{
	sources_call(session, hand_over);
	session_sync(session, true);
	sources_free(session, TEARDOWN_HAND_OVER);
	/* What is stored now is the last word: the next daemon carries on from it. */
	session_state_change(&session->state, SESSION_HANDED_OVER);
	memlog_deinit(&session->stored.log);
}

void sessions_hand_over(struct daemon *daemon)
{
	/* The others are ending, or else stay as they are stored. */
	for (struct session *session = daemon->sessions; session; session = session->next)
		if (session->state == SESSION_RECORDING)
			hand_over(session);
}

void waiter_abandon(struct waiter *waiter)
{
	job_cancel(take_ptr(waiter->job));
	if (waiter->output)
		output_cancel(take_ptr(waiter->output));

	struct session *session = take_ptr(waiter->session);
	if (!session)
		return;
	session->waiter = NULL;
	if (session->kind == SESSION_STREAM) {
		session_free(session, TEARDOWN_STOP);
	} else if (session->ending.destination == TO_DESCRIPTOR) {
		if (session->ending.output)
			output_cancel(session->ending.output);
		give_up(session);
	}
}
