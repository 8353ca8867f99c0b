/*
 * What a stall: rule does with a row. If the stall is long enough it fires, and the row then waits
 * for the trace, so that it can name it. Every other row says why it has none.
 */
#pragma once

#include "daemon/stall_log/known_stalls.h"
#include "daemon/triggers/watcher.h"

#define HELD_ROWS_MAX 128
#define RECENT_TRACES 4

/* Zero it and set the first three. */
struct stall_rows {
	struct watch_host *host;
	const struct rule *rule;
	bool is_logged;

	struct known_stalls fired;
	struct held_row {
		struct json_object *row;
		uint64_t until_ns;
	} held[HELD_ROWS_MAX];
	size_t n_held;
	struct recent_trace {
		struct time_range range;
		char id[128];
	} traces[RECENT_TRACES];
	size_t n_traces;
};

/* Logs the rows that still wait. */
void stall_rows_deinit(struct stall_rows *rows);

/* Takes the row. */
void stall_rows_add(struct stall_rows *rows, struct json_object *row);
void stall_rows_saved(struct stall_rows *rows, const struct save_result *result);
/* On each tick: logs the rows that can wait no longer. */
void stall_rows_expire(struct stall_rows *rows);
