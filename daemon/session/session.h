/*
 * A session: its parts put chunks into a ring, from which files are cut. Everything here is for the
 * control thread, except `sink`, which any thread may use.
 */
#pragma once

#include <sys/types.h>

#include "common/base/reader.h"
#include "common/trace/chunk_trim.h"
#include "common/trace/task_table.h"
#include "daemon/source/source.h"
#include "protos/control.pb-c.h"

#define SESSION_ID_BYTES 16

struct session_request {
	const Tracedd__SessionSpec *spec;
	uid_t owner;
	int32_t client_pid; /* 0 for a configured session */
	int output_fd; /* borrowed; -1 for a named session */
	bool live;
	const int *uprobe_fds; /* borrowed */
	size_t n_uprobe_fds;
};

struct session {
	struct daemon *daemon;
	struct session *next;

	/* Fixed from the start. */
	char name[64];
	uint8_t id[SESSION_ID_BYTES];
	Tracedd__SessionSpec *spec; /* checked; its pids are the host's */
	uid_t owner;
	bool configured; /* by a file, not by a client */
	bool adopted; /* taken over from an earlier daemon */
	struct cpu_set cpus; /* --cpus, or all possible ones */
	uint64_t start_ns;
	char marker_path[128]; /* of its instance's trace_marker */

	/* Only while the parts start. */
	const struct session_request *request;
	const struct event_set *selection;

	bool cutting; /* this flush is followed by cutting a file, and is not a mere tick */
	struct chunk_sink *sink;
	struct catalog *catalog;
	struct kernel_names *kernel;
	struct task_table *tasks; /* complete up to settled_ns */
	uint64_t settled_ns; /* the last flush; while adopting, the earlier daemon's last */

	/* Who is recorded, if not everybody: host thread ids at the start, which the kernel
	 * extends. */
	bool narrowed;
	int32_t *scope_tids;
	size_t n_scope_tids;

	struct session_core *core; /* the rest, private to this folder */
};

/* Whether the spec asks for this preset, by name or by default. */
bool session_has_preset(const struct session *session, const char *preset);

/* The state of one of its parts, or NULL. */
void *session_source_state(const struct session *session, const struct source_type *part);

/* While adopting: what the part's `store` hook last wrote. Otherwise empty. */
struct reader session_stored(const struct session *session, const struct source_type *part);

/* Counts memory against the budget until the session ends, or refuses with the numbers. */
_must_check_ int session_charge(struct session *session, uint64_t bytes, const char *what,
				struct error *err);

/*
 * Something cannot be recorded as asked. The sentence reaches the client, `status` and the files.
 */
void session_note(struct session *session, const char *format, ...) _printf_(2, 3);

/* Marks data as missing. For a CPU's ftrace events, call it in `flush` or `tick`. */
void session_add_gap(struct session *session, enum chunk_kind kind, int32_t cpu,
		     const struct gap *gap);

/* Whether a thread is one of those that the session records, as far as is known by now. */
bool session_covers(const struct session *session, int32_t tid);

/* Removes from the array the threads that the kernel's filter has already. Returns what is left. */
size_t session_drop_filtered(struct session *session, int32_t *tids, size_t n_tids);

/* Adds threads to a narrowed session's ftrace filter and to its task histories. */
_must_check_ int session_widen(struct session *session, const int32_t *tids, size_t n_tids,
			       struct error *err);

/*
 * Saves a range of a named session's history in the spool, in the background, with the firings in
 * its header. The daemon journals the result and tells the services. From a part's hook, it starts
 * after the flush that is under way or follows.
 */
_must_check_ int session_save(struct session *session, struct time_range range,
			      Tracedd__Firing **firings, size_t n_firings, struct error *err);

/* Each session's status, as root would see it. Free it with message_free(). */
Tracedd__Status *daemon_status(struct daemon *daemon);
