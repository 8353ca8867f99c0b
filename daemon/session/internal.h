/* What the files of this folder share about a session. */
#pragma once

#include "common/base/interner.h"
#include "common/base/log.h"
#include "daemon/core/budget.h"
#include "daemon/session/chunk_queue.h"
#include "daemon/session/session.h"
#include "daemon/session/state.h"
#include "daemon/source/source.h"
#include "daemon/tasks/task_tracker.h"
#include "protos/state.pb-c.h"

#define SOURCES_MAX 12
#define SESSION_NOTES_MAX 64
/* From the end of a trace. A write that merely hangs is waited for without end. */
#define SAVE_RETRY_NS (600 * NS_PER_S)
#define SAVES_PENDING_MAX 8

enum session_kind {
	SESSION_STREAM,
	SESSION_RING,
	SESSION_ROTATING,
};

/* Where the next rotated file begins. */
struct rotation_cursor {
	uint64_t from_ns, from_offset, unseen_offset;
	uint64_t n_dropped; /* events that left the ring before any file had them */
};

struct rotation {
	struct rotation_cursor cursor, next;
	char pending_id[SPOOL_ID_BYTES];
	struct output *output;
	uint64_t n_dropped_in_file; /* that the pending file reports */
	uint64_t retry_ns;
	bool is_hurried; /* due now, whatever its size and age */
};

/* A trigger's trace, from when it is due until it is written or lost. */
struct due_save {
	Tracedd__StoredSave *stored;
	struct output *output; /* NULL until it has started */
	uint64_t start_ns; /* not before this */
	bool may_exist;
};

struct pending_copy {
	uint64_t from_ns;
	int fd;
	bool lacks_events;
};

struct saves {
	struct due_save due[SAVES_PENDING_MAX];
	struct pending_copy copies[SAVES_PENDING_MAX];
	size_t n_due, n_copies;
	sd_event_source *starter; /* runs a flush for them, once the event loop has control again */
	uint64_t n_failed; /* rotated files included */
};

/* While the session is STOPPING or WRITING. */
struct ending {
	enum session_destination destination;
	int fd;
	bool has_rotated;
	struct output *output;
};

struct event_rate {
	uint64_t since_ns, since_events, per_second;
};

/* When the tick last did each of its rarer jobs. */
struct upkeep {
	uint64_t pruned_ns, expired_ns, clocked_ns;
	uint64_t n_late_names; /* of containers, as last applied to the tasks */
	uint64_t tasks_charged_bytes;
};

struct stored_state {
	uint64_t n_clock_changes; /* of the daemon's watch, when it was last stored */
	struct memlog log; /* of a named session under systemd; else its fd is -1 */
	uint64_t checkpoint_bytes; /* 0 asks for a new checkpoint */
	struct log_limit warnings;
};

struct session {
	struct daemon *daemon;
	struct session *next;

	/* What it is. Fixed once it has started. */
	char name[64];
	uint8_t id[SESSION_ID_BYTES];
	Tracedd__SessionSpec *spec; /* checked; its pids are the host's */
	enum session_kind kind;
	uid_t owner;
	bool configured; /* by a file, not by a client */
	bool live; /* a stream that is read as it is written */
	unsigned sensitive; /* enum sensitive_kind */

	enum session_state state;
	bool retired; /* its name no longer finds it, so nobody can ask for another try */
	sd_event_source *deadline;

	/* Its sources, and what their context leads to. */
	void *sources[SOURCES_MAX];
	struct source_context context;
	struct task_filter filter;
	struct chunk_queue queue;
	struct session_clock clock;
	struct charge charge;
	struct interner notes;

	/* Its history. */
	struct ring *ring;
	uint64_t settled_offset; /* the ring's end when the last flush began */
	struct catalog *catalog;
	struct task_table *tasks;
	struct task_tracker *tracker;
	struct trace_totals totals;
	struct event_rate rate;
	struct upkeep upkeep;
	struct stored_state stored;

	/* Its files. */
	struct output *stream;
	struct waiter *waiter;
	struct rotation rotation;
	struct saves saves;
	struct ending ending;
};

/* session.c */
struct session *session_alloc(struct daemon *daemon, const Tracedd__SessionSpec *spec, uid_t owner,
			      bool configured);
/* Returns how many there are. */
size_t session_list_notes(const struct session *session, char *notes[static SESSION_NOTES_MAX + 1]);
uint64_t session_ring_bytes(const struct session *session);
uint64_t session_history_start_ns(const struct session *session);

/*
 * start.c: everything from resolving the events to recording. The ring exists by then. `stored` is
 * the earlier daemon's last entry, for a session that is adopted.
 */
_must_check_ int session_launch(struct session *session, const struct session_request *request,
				const Tracedd__StoredEntry *stored, struct error *err);

/* sources.c: the session's side of the context, and then a call of one hook of every source. */
extern const struct source_context_ops session_context_ops;
_must_check_ int sources_start(struct session *session, const Tracedd__StoredEntry *stored,
			       struct error *err);
_must_check_ int sources_enable(struct session *session, const Tracedd__StoredEntry *stored,
				struct error *err);
#define sources_call(session, hook) sources_call_at(session, offsetof(struct source_type, hook))
void sources_call_at(struct session *session, size_t hook_offset);
void sources_unfinished(struct session *session, struct time_range range, struct chunk_sink *sink);
void sources_saved(struct session *session, const struct save_result *result);
void sources_status(struct session *session, struct status_notes *notes);
/* Appends the `parts` of a StoredEntry. */
void sources_store(struct session *session, struct buffer *out);
void sources_free(struct session *session, enum teardown how);

/* sync.c */
int session_on_chunks(sd_event_source *source, int fd, uint32_t events, void *userdata);
/* Flushes every source, and brings the ring, the tasks, the stored state and the stream up to now.
 */
void session_sync(struct session *session, bool cutting);

/* cut.c */
struct cut {
	const char *reason;
	struct time_range range;
	int fd; /* -1 for the spool */
	uid_t user;
	const Tracedd__Header *firings;
	const struct rotation *rotation;
	output_handler handler;
	void *userdata;
	bool lacks_events;

	/* For the spool, as in struct output_plan. Without an id it gets a fresh one. */
	const char *spool_id;
	uint64_t retry_until_ns;
	bool is_redone; /* by the next daemon, if there is stored state */
	bool may_exist;
};
/* An open-ended range starts a stream. */
_must_check_ int session_cut(struct session *session, const struct cut *cut, struct output **ret,
			     struct error *err);

/* saves.c */
_must_check_ int saves_add(struct session *session, struct time_range range,
			   Tracedd__Firing **firings, size_t n_firings, bool is_guests,
			   struct error *err);
_must_check_ int saves_add_copy(struct session *session, uint64_t from_ns, int fd,
				bool lacks_events, struct error *err);
/* Whether any waits for a flush that is made for cutting; and what follows that flush. */
bool saves_are_ready(const struct saves *saves);
void saves_start(struct session *session);
_must_check_ int saves_load(struct session *session, const Tracedd__StoredEntry *entry,
			    struct error *err);
void saves_status(const struct saves *saves, struct status_notes *notes);
void saves_deinit(struct saves *saves);

/* rotation.c */
uint64_t rotation_backlog_max_bytes(const struct session *session);
bool rotation_is_due(const struct session *session);
_must_check_ int rotation_start(struct session *session, struct error *err);
/* Goes on with the file that the previous daemon was writing, if there is one. */
void rotation_resume(struct session *session);
/* Evicts from a rotating session's ring, sparing what no file has yet for as long as it can. */
void rotation_evict(struct session *session, uint64_t keep_bytes);

/* ending.c */
void ending_on_written(const struct output_result *result, void *userdata);
/* `last` is the result of the rotation that has just ended, if one has. */
void ending_advance(struct session *session, const struct output_result *last);

/* stored_state.c */
_must_check_ int stored_state_create(struct session *session, struct error *err);
void stored_state_write(struct session *session);
void stored_state_forget(const struct session *session);
/* A descriptor's name in systemd's store. */
struct stored_name {
	char text[48];
};

/*
 * adopt.c: rebuilds a session, not yet launched, from its state log and ring. The caller frees both
 * results, after a failure too.
 */
_must_check_ int session_load(struct daemon *daemon, const struct memlog *log, int ring_fd,
			      struct session **ret, Tracedd__StoredEntry **ret_last,
			      struct error *err);
