/*
 * A part is one source or watcher within a session: ftrace, stack samples, spans, triggers.
 * The control thread calls its hooks; all but `start` and `free` may be NULL.
 */
#pragma once

#include "common/trace/chunk_trim.h"
#include "daemon/core/daemon.h"
#include "protos/control.pb-c.h"

struct status_notes;

struct source_type {
	const char *name;
	/* Leaves *ret_state NULL where the session has no use for it. A failure refuses the
	 * session. */
	int (*start)(struct session *session, void **ret_state, struct error *err);
	/* All parts have started: begin to record. */
	int (*enable)(void *state, struct error *err);
	/*
	 * Put into the session's sink everything that happened up to now, before returning. Called
	 * on each tick (700 ms) and before each file is cut. It may wait for other threads,
	 * briefly.
	 */
	void (*flush)(void *state);
	/*
	 * After the flush, with the tasks up to date. What it puts into the sink joins that flush.
	 */
	void (*tick)(void *state);
	/*
	 * For a snapshot or a trigger's trace, after the flush: what has begun by the end of the
	 * range but is in no chunk yet. These chunks go into that one file, and not into the ring.
	 */
	void (*unfinished)(void *state, struct time_range range, struct chunk_sink *sink);
	/* Stop recording for good; one more flush follows. */
	void (*disable)(void *state);
	/*
	 * Stop reading, but leave the kernel recording for the next daemon; one more flush follows.
	 */
	void (*hand_over)(void *state);
	/* Record these threads too. */
	int (*widen)(void *state, const int32_t *tids, size_t n_tids, struct error *err);
	/* daemon->online_cpus has changed. */
	void (*cpus_changed)(void *state);
	/* Report figures and notes, through status_count() and status_note(). */
	void (*status)(void *state, struct status_notes *notes);
	/* Append what the next daemon needs: it comes back from session_stored(). Each tick. */
	void (*store)(void *state, struct buffer *out);
	void (*free)(void *state, enum teardown how);
};

/* `name` is a constant in snake case. */
void status_count(struct status_notes *notes, const char *name, uint64_t value);
/* The message being filled, for the fields that it has by name. Strings are borrowed. */
Tracedd__SessionStatus *status_message(struct status_notes *notes);
void status_note(struct status_notes *notes, const char *format, ...) _printf_(2, 3);
