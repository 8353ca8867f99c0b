/*
 * Rows that are written once and come out either as aligned text or as a JSON array of objects.
 * Give each row one cell for each column, in order. Text in cells may hold any bytes.
 */
#pragma once

#include "common/base/json.h"

#define TABLE_COLUMNS_MAX 24

struct column {
	const char *title; /* NULL leaves the column out of the text */
	const char *key; /* NULL leaves it out of the JSON */
	bool left; /* text is aligned left, and figures right */
};

struct table {
	const struct column *columns;
	size_t n_columns;
	struct json *json; /* NULL for text */
	struct buffer *out;
	bool unknown; /* while set, figures come out as table_none() does */

	size_t n_cells;
	struct buffer cells; /* each ends with a NUL */
	size_t widths[TABLE_COLUMNS_MAX];
};

/* With `json`, the rows become the array `key`; without, they go to `out` at table_end(). */
void table_begin(struct table *table, const struct column *columns, size_t n_columns,
		 struct json *json, const char *key, struct buffer *out);
/* Also releases the table. A lack of memory fails the output buffer. */
void table_end(struct table *table);

/* An unknown value: "-", or null. A NULL `text` gives the same. */
void table_none(struct table *table);
void table_text(struct table *table, const char *text);
/* A number that names something, such as a tid. */
void table_id(struct table *table, int64_t id);
void table_count(struct table *table, uint64_t n);
void table_time(struct table *table, uint64_t ns);
void table_size(struct table *table, uint64_t bytes);
/* "12.5%", or 12.5. */
void table_percent(struct table *table, uint64_t part, uint64_t whole);
/* A number that people are shown as `text`, such as a timestamp. */
void table_shown_as(struct table *table, uint64_t value, const char *text);
/* The same for an array of numbers, of which the first few may be unknown. */
void table_series(struct table *table, const uint64_t *values, size_t n, size_t n_unknown,
		  const char *text);

/* Writes a figure with one of the above, or none if it was not recorded. */
#define table_if(known, put, table, value) ((known) ? put(table, value) : table_none(table))
