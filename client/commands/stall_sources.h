/* Where rows come from: logs, traces, folders of them, and the daemon's own log. */
#pragma once

#include "client/stalls/log_reader.h"

#define FOLLOWED_LOGS_MAX 512

/* Fill in the first six members, and zero the rest. */
struct stall_sources {
	const struct invocation *call;
	struct row_filter filter;
	stall_row_visitor *visit;
	void *userdata;
	bool follows;
	struct buffer *page_data; /* or NULL; gets the block of a trace that is the only source */

	bool has_trace_times; /* --from and --to are to be read as times of the one trace */
	size_t n_logs, n_traces, n_unreadable;
	struct log_reader *followed;
	size_t n_followed, capacity;
	bool is_of_daemon;
};

void stall_sources_deinit(struct stall_sources *sources);

/* Applies --from and --to by the clock of the daemon's host. Reading a path applies them itself. */
_must_check_ int stall_sources_use_host_times(struct stall_sources *sources, struct error *err);

/* What cannot be read within a folder is counted, with a warning. */
_must_check_ int stall_sources_read_path(struct stall_sources *sources, const char *path,
					 struct error *err);

/* This host's log, through the daemon's socket. */
_must_check_ int stall_sources_read_daemon(struct stall_sources *sources, struct error *err);

/* Visits what the followed logs have gained, also across their rotation. */
_must_check_ int stall_sources_read_more(struct stall_sources *sources, struct error *err);
