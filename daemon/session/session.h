/*
 * A session: its sources put chunks into a ring, from which files are cut. This is what the daemon
 * and its control server do with one; state.h has its life. For the control thread.
 */
#pragma once

#include "daemon/output/output.h"

struct session;

struct session_request {
	const Tracedd__SessionSpec *spec;
	uid_t owner;
	int32_t client_pid; /* 0 for a configured session */
	int output_fd; /* borrowed; -1 for a named session */
	bool live;
	const int *uprobe_fds; /* borrowed */
	size_t n_uprobe_fds;
};

/*
 * Someone who waits for a file. The result comes through `done`, exactly once, unless the waiter is
 * abandoned first. Embed it, zeroed but for the callbacks.
 */
struct waiter {
	void (*done)(struct waiter *waiter, const struct output_result *result);
	/* Of a stream, on each tick and before `done`. It must not abandon the waiter. */
	void (*progress)(struct waiter *waiter, const struct session *session);

	struct session *session; /* whose end it waits for */
	struct output *output; /* or whose snapshot */
	struct job *job; /* or the job whose `done` answers in place of ours */
};

/* A stream's session ends, a snapshot is cancelled, and a stop leaves its session halted. */
void waiter_abandon(struct waiter *waiter);

/* `waiter` is for a stream, and NULL otherwise. The name may be in use only by a configured one. */
_must_check_ int session_start(struct daemon *daemon, const struct session_request *request,
			       struct waiter *waiter, struct session **ret, struct error *err);

/* Takes over the sessions that the previous daemon left, and tidies the spool after it. */
void sessions_adopt(struct daemon *daemon);

/* Each tick. Returns how long the next may wait. */
uint64_t sessions_tick(struct daemon *daemon);
void sessions_cpus_changed(struct daemon *daemon);

struct session *session_find(const struct daemon *daemon, const char *name);

const char *session_name(const struct session *session);
const Tracedd__SessionSpec *session_spec(const struct session *session);
uint64_t session_start_ns(const struct session *session);
/* Of a session that is recording: where programs can write markers into it. */
const char *session_marker_path(const struct session *session);

/* Returns 0 if a trace will be saved, and 1, with the reason in `err`, if it is suppressed. */
_must_check_ int session_trigger(struct session *session, uid_t user, const char *reason,
				 struct error *err);

/* Brings the ring up to now, and returns the time that it covers. */
struct time_range session_catch_up(struct session *session);

/* Writes a range to `fd`. What precedes the ring comes from the spool. */
_must_check_ int session_snapshot(struct session *session, struct time_range range, int fd,
				  uid_t user, struct waiter *waiter, struct error *err);

enum session_destination {
	TO_SPOOL, /* a stream's file is finished instead */
	TO_DESCRIPTOR,
	TO_NOWHERE,
	TO_SPOOL_IN_HASTE, /* the daemon stops, so a ring gives only its last minutes */
};

/*
 * Stops recording, writes the history out and frees the session. Should the writing fail, a waiter
 * is told, and the session stays, halted, for another try.
 */
_must_check_ int session_end(struct session *session, enum session_destination destination, int fd,
			     struct waiter *waiter, struct error *err);
/* The same, into the spool or for a stream its own file, with no new waiter. */
void session_finish(struct session *session);
/* With no waiter and no second try. Its name is free at once. */
void session_retire(struct session *session, enum session_destination destination);

/* As the daemon stops: ends the sessions that no later daemon will take over. */
void sessions_shut_down(struct daemon *daemon);
/* Stops draining the sessions that still record, and stores them for the next daemon. */
void sessions_hand_over(struct daemon *daemon);
void session_free(struct session *session, enum teardown how);

/* Whether the user may see it and take snapshots; and whether stop and trigger it. */
bool session_is_visible_to(const struct session *session, uid_t user);
bool session_is_managed_by(const struct session *session, uid_t user);

/* For message_free(); NULL when memory is out. An empty name means all that `user` may see. */
Tracedd__Status *sessions_status(struct daemon *daemon, const char *name, uid_t user);
Tracedd__Totals totals_message(const struct trace_totals *totals, uint64_t duration_ns);
Tracedd__Totals session_totals(const struct session *session);

/* The notes from `*n_told` on, which is then advanced. */
const char *session_next_note(const struct session *session, size_t *n_told);
