/*
 * A source is one of the things that a session runs: ftrace, stack samples, spans, triggers. It
 * gets a context, puts chunks into the context's sink, and never sees the session. The control
 * thread calls its hooks, one at a time and never from within one another. All but `start` and
 * `free` may be NULL.
 */
#pragma once

#include "common/trace/time_range.h"
#include "daemon/source/context.h"
#include "protos/control.pb-c.h"

struct status_notes;

/* The end of what source_save() or source_copy() began. */
struct save_result {
	bool is_copy;
	uint64_t asked_to_ns; /* the end of the range that source_save() was given */
	const struct error *error; /* NULL if it was written; only then is the rest set */
	const char *id;
	struct time_range range;
	uint64_t cpu_ns; /* that writing it took */
	bool lacks_events; /* it is a copy by source_copy_evidence() */
};

struct source_type {
	const char *name; /* the key of its stored state, so it must never change */
	/*
	 * Leaves *ret_state NULL where the session has no use for it. A failure refuses the
	 * session. The context outlives the state.
	 */
	int (*start)(const struct source_context *context, void **ret_state, struct error *err);
	/* All sources have started: begin to record. */
	int (*enable)(void *state, struct error *err);
	/*
	 * Put into the sink everything that happened up to now, before returning. Called on each
	 * tick and before each file is cut. It may wait for other threads, briefly.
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
	/* A trace that some source of the session asked for has been written, or has failed. */
	void (*saved)(void *state, const struct save_result *result);
	/* Stop recording for good; one more flush follows. */
	void (*disable)(void *state);
	/*
	 * Stop reading, but leave the kernel recording for the next daemon; one more flush follows.
	 */
	void (*hand_over)(void *state);
	/* daemon->online_cpus has changed. */
	void (*cpus_changed)(void *state);
	/* Report figures and notes, through status_count() and status_note(). */
	void (*status)(void *state, struct status_notes *notes);
	/* Append what the next daemon needs: it comes back from source_stored(). Each tick. */
	void (*store)(void *state, struct buffer *out);
	void (*free)(void *state, enum teardown how);
};

/* A SessionStatus that is being filled. */
struct status_notes {
	Tracedd__SessionStatus
		message; /* for the fields that it has by name; strings are borrowed */
	struct buffer *out; /* the repeated fields go straight to the wire */
};

/* `name` is a constant in snake case. */
void status_count(struct status_notes *notes, const char *name, uint64_t value);
void status_note(struct status_notes *notes, const char *format, ...) _printf_(2, 3);
