#include "client/base/table.h"

#include <inttypes.h>

#include "common/base/quantity.h"
#include "common/base/text.h"

static const struct column *current_column(const struct table *table)
{
	return &table->columns[table->n_cells % table->n_columns];
}

/* In characters, which is the width on a terminal for most text. */
static size_t text_width(const char *text)
{
	size_t width = 0;
	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static void put_text_cell(struct table *table, const char *text)
{
	size_t column = table->n_cells++ % table->n_columns, start = table->cells.size;
	text_put_escaped(&table->cells, text, strlen(text));
	buffer_put(&table->cells, "", 1);
	if (table->cells.failed)
		return;
	size_t width = text_width((const char *)table->cells.data + start);
	table->widths[column] = MAX(table->widths[column], width);
}

/* Opens a JSON row if need be. Gives the cell's key, or NULL if the cell is not wanted. */
static const char *begin_json_cell(struct table *table)
{
	if (table->n_cells % table->n_columns == 0) {
		if (table->n_cells > 0)
			json_object_end(table->json);
		json_object(table->json, NULL);
	}
	const char *key = current_column(table)->key;
	table->n_cells++;
	return key;
}

void table_begin(struct table *table, const struct column *columns, size_t n_columns,
		 struct json *json, const char *key, struct buffer *out)
{
	assert(n_columns > 0 && n_columns <= TABLE_COLUMNS_MAX);
	*table = (struct table){
		.columns = columns, .n_columns = n_columns, .json = json, .out = out
	};
	if (json)
		json_array(json, key);
	else
		for (size_t i = 0; i < n_columns; i++)
			put_text_cell(table, columns[i].title ?: "");
}

static const char *put_row(const struct table *table, const char *cell)
{
	struct buffer *out = table->out;
	size_t owed = 0; /* spaces, written only if something follows them */
	for (size_t i = 0; i < table->n_columns; i++, cell += strlen(cell) + 1) {
		if (!table->columns[i].title)
			continue;
		size_t padding = table->widths[i] - text_width(cell);
		bool left = table->columns[i].left;
		owed += left ? 0 : padding;
		if (*cell) {
			buffer_printf(out, "%*s%s", (int)owed, "", cell);
			owed = 0;
		}
		owed += 2 + (left ? padding : 0);
	}
	buffer_put_text(out, "\n");
	return cell;
}

void table_end(struct table *table)
{
	assert(table->n_cells % table->n_columns == 0);
	if (table->json) {
		if (table->n_cells > 0)
			json_object_end(table->json);
		json_array_end(table->json);
	} else if (table->cells.failed) {
		table->out->failed = true;
	} else {
		const char *cell = (const char *)table->cells.data;
		for (size_t i = 0; i < table->n_cells; i += table->n_columns)
			cell = put_row(table, cell);
	}
	buffer_deinit(&table->cells);
}

void table_none(struct table *table)
{
	table_text(table, NULL);
}

void table_text(struct table *table, const char *text)
{
	const char *key;
	if (!table->json)
		put_text_cell(table, text ?: "-");
	else if ((key = begin_json_cell(table)))
		json_string(table->json, key, text);
}

void table_id(struct table *table, int64_t id)
{
	char text[24];
	const char *key;
	snprintf(text, sizeof(text), "%" PRId64, id);
	if (!table->json)
		put_text_cell(table, text);
	else if ((key = begin_json_cell(table)))
		json_int(table->json, key, id);
}

void table_shown_as(struct table *table, uint64_t value, const char *text)
{
	const char *key;
	if (table->unknown)
		table_none(table);
	else if (!table->json)
		put_text_cell(table, text);
	else if ((key = begin_json_cell(table)))
		json_uint(table->json, key, value);
}

void table_count(struct table *table, uint64_t n)
{
	table_shown_as(table, n, format_count(n).text);
}

void table_time(struct table *table, uint64_t ns)
{
	table_shown_as(table, ns, format_time(ns).text);
}

void table_size(struct table *table, uint64_t bytes)
{
	table_shown_as(table, bytes, format_size(bytes).text);
}

void table_percent(struct table *table, uint64_t part, uint64_t whole)
{
	double percent = whole ? 100.0 * (double)part / (double)whole : 0;
	char text[32];
	const char *key;
	snprintf(text, sizeof(text), "%.1f%%", percent);
	if (!table->json)
		put_text_cell(table, text);
	else if ((key = begin_json_cell(table)))
		json_double(table->json, key, percent);
}

void table_series(struct table *table, const uint64_t *values, size_t n, size_t n_unknown,
		  const char *text)
{
	const char *key;
	if (!table->json) {
		put_text_cell(table, text);
	} else if ((key = begin_json_cell(table))) {
		json_array(table->json, key);
		for (size_t i = 0; i < n; i++)
			if (i < n_unknown)
				json_null(table->json, NULL);
			else
				json_uint(table->json, NULL, values[i]);
		json_array_end(table->json);
	}
}
