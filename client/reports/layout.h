/* What the reports' tables have in common. */
#pragma once

#include "client/base/histogram.h"
#include "client/base/table.h"
#include "client/model/group_table.h"

/* The most rows of a "longest" table, whatever --top says, and its default length. */
#define LONGEST_ROWS_MAX 1000
#define LONGEST_ROWS_DEFAULT 10

/* A table that begins with the columns that name a group. */
struct section {
	struct table table;
	const struct report_request *request;
	enum group_by by;
	size_t n_left_out;
	struct column columns[TABLE_COLUMNS_MAX];
};

struct section_layout {
	const char *title, *key;
	const struct column *columns; /* ends with an empty one */
};

/* Returns how many of `n_rows` to write. In text, a table without rows is left out. */
size_t section_begin(struct section *section, const struct report_request *request,
		     const struct section_layout *layout, enum group_by by, size_t n_rows);
void section_end(struct section *section);

/* The first cells of a row: for a row of a group table, or, by thread, for a thread at some time.
 */
void section_group(struct section *section, const struct group_row *row);
void section_thread(struct section *section, const struct thread *thread, uint64_t ts_ns);

/* A cell with a time of the trace: wall-clock in text, and the trace's nanoseconds in JSON. */
void section_moment(struct section *section, uint64_t ts_ns);

/* The columns and cells that describe a histogram. */
#define SPREAD_COLUMNS \
	{ "P50", "p50_ns" }, { "P99", "p99_ns" }, \
	{ \
		"MAX", "max_ns" \
	}
void section_spread(struct section *section, const struct histogram *times);

size_t request_longest_rows(const struct report_request *request);
uint64_t request_range_ns(const struct report_request *request);
/* The last moment within SCOPE: rows are named as of then. */
uint64_t request_last_ns(const struct report_request *request);

/* Notes that there was nothing to report, and which preset records it. */
void request_note_nothing(const struct report_request *request, const char *what,
			  const char *preset);
/* Names the gaps that damage or a cut has left. */
void request_note_damage(const struct report_request *request);
/* Notes those and all else that limits figures from events: other gaps, a narrowed recording. */
void request_note_limits(const struct report_request *request);
