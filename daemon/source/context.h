/*
 * All that a source knows of its session. It is for the control thread, except `sink`, which any
 * thread may use.
 */
#pragma once

#include <sys/types.h>

#include "common/chunk/chunk.h"
#include "common/trace/task_table.h"
#include "daemon/core/daemon.h"
#include "daemon/source/event_set.h"
#include "daemon/tasks/task_filter.h"
#include "protos/records.pb-c.h"

#define SESSION_ID_BYTES 16

struct session_clock {
	uint64_t start_ns; /* of a new session, known from `enable` on */
	uint64_t settled_ns; /* the last flush; while adopting, the earlier daemon's last */
	bool cutting; /* the flush under way is followed by cutting a file, and is not a mere tick
		       */
};

/* What exists only during the hooks `start` and `enable`. */
struct source_startup {
	struct event_set *selection;
	int tracefs_fd; /* of the top level, for reading */
	/* From the scheduler source to the ftrace source. */
	struct scheduler *scheduler; /* NULL unless BPF programs record some of the events */
	uint64_t unrecorded_since_ns; /* if not 0: a restart stopped the programs at that time */
	int32_t live_reader_pid; /* the client that prints the events as they come, or 0 */
	const int *uprobe_fds;
	size_t n_uprobe_fds;
	struct reader stored; /* see source_stored() */
};

struct source_context {
	struct daemon *daemon; /* the event loop, CPUs, drain, descriptor store and services */

	/* What was asked for. */
	const char *name; /* "" for `record` and `tail` */
	const uint8_t *id; /* SESSION_ID_BYTES, the same across restarts */
	const Tracedd__SessionSpec *spec; /* checked; its pids are the host's */
	uid_t owner;
	bool configured; /* by a file, not by a client */
	bool adopted; /* taken over from an earlier daemon */
	struct cpu_set cpus; /* --cpus, or all possible ones */
	struct source_startup *startup;

	struct task_filter *filter;
	struct chunk_sink *sink;
	const struct session_clock *clock;
	struct charge *charge; /* see source_charge() */

	/* What chunks refer to. */
	struct catalog *catalog;
	struct kernel_names *kernel;
	struct task_table *tasks; /* complete up to clock->settled_ns */

	/* The way back to the session, for the functions below. */
	const struct source_context_ops *ops;
	void *userdata;
};

struct source_context_ops {
	void (*note)(void *userdata, const char *text);
	void (*add_gap)(void *userdata, enum chunk_kind kind, int32_t cpu, const struct gap *gap);
	int (*add_tasks)(void *userdata, const int32_t *tids, size_t n_tids, struct error *err);
	int (*save)(void *userdata, struct time_range range, Tracedd__Firing **firings,
		    size_t n_firings, bool is_guests, struct error *err);
	int (*copy)(void *userdata, uint64_t from_ns, int fd, bool lacks_events, struct error *err);
};

/* While an adopted session starts: what this source's `store` hook last wrote. Otherwise empty. */
struct reader source_stored(const struct source_context *context);

/* Counts memory against the budget until the session ends, or refuses with the numbers. */
_must_check_ int source_charge(const struct source_context *context, uint64_t bytes,
			       const char *what, struct error *err);

/*
 * Something cannot be recorded as asked. The sentence reaches the client, `status` and the files.
 */
void source_note(const struct source_context *context, const char *format, ...) _printf_(2, 3);

/* Marks data as missing. For a CPU's ftrace events, call it in `flush` or `tick`. */
void source_add_gap(const struct source_context *context, enum chunk_kind kind, int32_t cpu,
		    const struct gap *gap);

/* Makes every source of a narrowed session record these threads too, and learns their names. */
_must_check_ int source_add_tasks(const struct source_context *context, const int32_t *tids,
				  size_t n_tids, struct error *err);

/*
 * Asks for a range of a named session's history to be saved in the spool, with the firings in its
 * header. No hook is called before this returns: the save starts after the next flush, which comes
 * at once. It is tried until it is written or its time is up, by the next daemon if need be. The
 * daemon journals the result and tells the services. A guest is neither root nor the owner.
 */
_must_check_ int source_save(const struct source_context *context, struct time_range range,
			     Tracedd__Firing **firings, size_t n_firings, bool is_guests,
			     struct error *err);

/* Likewise, but all that the ring has from that time on goes to a duplicate of `fd`. */
_must_check_ int source_copy(const struct source_context *context, uint64_t from_ns, int fd,
			     struct error *err);
/* The same with only the sleeps and the readings of the stalls preset. */
_must_check_ int source_copy_evidence(const struct source_context *context, uint64_t from_ns,
				      int fd, struct error *err);
