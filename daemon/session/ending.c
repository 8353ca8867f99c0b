/* The end of a session: halt it, finish rotating, write the history out, free it. */
#include <fcntl.h>

#include "common/base/log.h"
#include "daemon/session/core.h"
#include "daemon/session/policy.h"

static void halt(struct session *session)
{
	struct session_core *core = session->core;
	if (core->halted)
		return;
	sources_call(session, disable);
	session_sync(session, true);
	core->halted = true;

	if (core->stream) {
		output_feed(core->stream,
			    &(struct output_batch){ .end_offset = core->ring->log.end,
						    .closing_ns = session->settled_ns });
		return; /* its parts go once its client has been answered */
	}
	state_store(session);
	sources_free(session, TEARDOWN_STOP);
}

static void conclude(struct session *session, const struct output_result *result)
{
	struct session_core *core = session->core;
	struct waiter *waiter = take_ptr(core->waiter);
	closep(&core->ending.fd);
	core->ending = (struct ending){ .fd = -1 };

	struct output_result outcome = *result;
	const struct daemon *daemon = session->daemon;
	bool has_successor = daemon->is_stopping && daemon->teardown == TEARDOWN_HAND_OVER;
	bool stays = result->code < 0 && core->kind != SESSION_STREAM &&
		     (!core->retired || has_successor);
	if (stays && !core->retired)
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
	bool answer_first = core->kind == SESSION_STREAM && result->code == 0 &&
			    !(core->sensitive & SENSITIVE_PROBES);
	if (waiter) {
		waiter->session = NULL;
		if (core->kind == SESSION_STREAM)
			waiter->progress(waiter, session);
	}
	if (waiter && answer_first)
		waiter->done(waiter, &outcome);
	if (!stays)
		session_free(session, TEARDOWN_STOP);
	if (waiter && !answer_first)
		waiter->done(waiter, &outcome);
}

void ending_on_written(const struct output_result *result, void *userdata)
{
	struct session *session = userdata;
	session->core->stream = session->core->ending.output = NULL;
	conclude(session, result);
}

static int write_history(struct session *session, struct error *err)
{
	struct cut cut = {
		.reason = "stop",
		.range = { session_history_start_ns(session), session->settled_ns },
		.fd = session->core->ending.fd,
		.user = session->owner,
		.handler = ending_on_written,
		.userdata = session,
	};
	return session_cut(session, &cut, &session->core->ending.output, err);
}

void ending_advance(struct session *session, const struct output_result *last)
{
	struct session_core *core = session->core;
	struct ending *ending = &core->ending;
	if (core->stream || core->rotation.output)
		return;

	struct output_result result = { .spool_id = "" };
	if (core->kind == SESSION_ROTATING && ending->destination != TO_NOWHERE &&
	    !ending->has_rotated && core->rotation.cursor.from_ns < session->settled_ns) {
		ending->has_rotated = true;
		result.code = rotation_start(session, &result.error);
		if (result.code == 0)
			return;
	} else if (last) {
		result = *last;
	}

	if (ending->destination == TO_DESCRIPTOR ||
	    (ending->destination == TO_SPOOL && core->kind == SESSION_RING)) {
		result.code = write_history(session, &result.error);
		if (result.code == 0)
			return;
	}
	if (ending->destination == TO_NOWHERE)
		result = (struct output_result){ .spool_id = "" };
	conclude(session, &result);
}

static void begin(struct session *session, enum session_destination destination)
{
	session->core->ending.is_under_way = true;
	session->core->ending.destination = destination;
	halt(session);
	ending_advance(session, NULL);
}

int session_end(struct session *session, enum session_destination destination, int fd,
		struct waiter *waiter, struct error *err)
{
	struct session_core *core = session->core;
	if (core->ending.is_under_way)
		return error_say(err, -EALREADY, "the session '%s' is being stopped already",
				 session->name);
	if (destination == TO_DESCRIPTOR) {
		core->ending.fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
		if (core->ending.fd < 0)
			return error_set(err, -errno, "keeping the output's descriptor");
	}

	core->waiter = waiter;
	waiter->session = session;
	begin(session, destination);
	return 0;
}

void session_finish(struct session *session)
{
	if (!session->core->halted)
		begin(session, TO_SPOOL);
}

void session_retire(struct session *session, enum session_destination destination)
{
	session->core->retired = true;
	if (!session->core->ending.is_under_way)
		begin(session, destination);
}

void session_hand_over(struct session *session)
{
	struct session_core *core = session->core;
	if (core->halted)
		return; /* it is ending, or else stays as it is stored */

	sources_call(session, hand_over);
	session_sync(session, true);
	sources_free(session, TEARDOWN_HAND_OVER);
	/* What is stored now is the last word: the next daemon carries on from it. */
	core->halted = true;
	memlog_deinit(&core->state);
}

void waiter_abandon(struct waiter *waiter)
{
	if (waiter->output)
		output_cancel(take_ptr(waiter->output));

	struct session *session = take_ptr(waiter->session);
	if (!session)
		return;
	struct session_core *core = session->core;
	core->waiter = NULL;
	if (core->kind == SESSION_STREAM) {
		session_free(session, TEARDOWN_STOP);
	} else if (core->ending.destination == TO_DESCRIPTOR) {
		if (core->ending.output)
			output_cancel(core->ending.output);
		closep(&core->ending.fd);
		core->ending = (struct ending){ .fd = -1 };
	}
}
