#include "client/html/stalls_block.h"

#include <pthread.h>

#include "client/base/sentences.h"
#include "client/base/when.h"
#include "client/html/page.h"
#include "client/stalls/totals.h"
#include "common/base/log.h"

static const char *const groupings[] = { "mechanism", "unit",	 "container", "pod",
					 "namespace", "culprit", "host" };

struct stalls_block {
	struct buffer rows[STALLS_BLOCK_ROWS_MAX]; /* a ring; each has the members of an object */
	uint64_t n_rows;
	struct stall_totals totals[ARRAY_SIZE(groupings)];
	pthread_mutex_t warnings_lock;
	struct sentences warnings;
	uint64_t n_warnings;
};

static void keep_warning(const char *text, void *userdata)
{
	struct stalls_block *block = userdata;
	pthread_mutex_lock(&block->warnings_lock);
	if (block->n_warnings++ < STALLS_BLOCK_WARNINGS_MAX)
		sentences_add(&block->warnings, "%s", text);
	pthread_mutex_unlock(&block->warnings_lock);
}

void stalls_block_free(struct stalls_block *block)
{
	if (!block)
		return;
	log_watch_warnings(NULL, NULL);
	sentences_deinit(&block->warnings);
	array_foreach(row, block->rows)
		buffer_deinit(row);
	array_foreach(totals, block->totals)
		stall_totals_deinit(totals);
	free(block);
}

int stalls_block_new(struct stalls_block **ret, struct error *err)
{
	struct stalls_block *block = calloc(1, sizeof(*block));
	if (!block)
		return error_no_memory(err);
	int r = 0;
	for (size_t i = 0; i < ARRAY_SIZE(groupings) && r >= 0; i++)
		r = stall_totals_init(&block->totals[i], groupings[i], err);
	if (r < 0) {
		stalls_block_free(block);
		return r;
	}
	block->warnings_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	log_watch_warnings(keep_warning, block);
	*ret = block;
	return 0;
}

int stalls_block_add(struct stalls_block *block, const struct stall_row *row, struct error *err)
{
	struct json json = { .out = &block->rows[block->n_rows++ % STALLS_BLOCK_ROWS_MAX] };
	buffer_clear(json.out);
	stall_row_put_members(row, &json);
	json_string(&json, "time", format_moment(row->start_ns).text);
	json_string(&json, "victim", stall_row_victim(row));
	json_object(&json, "groups");
	for (size_t i = 0; i < ARRAY_SIZE(groupings); i++) {
		char room[CGROUP_LABEL_BYTES];
		const char *name = stall_totals_group_of(&block->totals[i], row, room);
		if (name && *name)
			json_string(&json, groupings[i], name);
	}
	json_object_end(&json);
	int r = json.out->failed ? error_no_memory(err) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(groupings) && r >= 0; i++)
		r = stall_totals_add(row, &block->totals[i], err);
	return r;
}

void stalls_block_put(struct stalls_block *block, const struct invocation *call,
		      struct buffer *data)
{
	struct json json = page_block_begin(data, "stalls");
	page_put_options(call, &json);
	json_string(&json, "by", invocation_option(call, "by"));
	json_uint(&json, "all_rows", block->n_rows);
	sentences_put_json(&block->warnings, &json, "warnings");
	json_uint(&json, "more_warnings",
		  block->n_warnings - MIN(block->n_warnings, STALLS_BLOCK_WARNINGS_MAX));
	json_array(&json, "rows");
	for (uint64_t i = block->n_rows - MIN(block->n_rows, STALLS_BLOCK_ROWS_MAX);
	     i < block->n_rows; i++) {
		const struct buffer *row = &block->rows[i % STALLS_BLOCK_ROWS_MAX];
		json_object(&json, NULL);
		buffer_put(data, row->data, row->size);
		json_object_end(&json);
	}
	json_array_end(&json);

	json_array(&json, "totals");
	array_foreach(totals, block->totals) {
		json_object(&json, NULL);
		stall_totals_put_json(totals, STALLS_BLOCK_ROWS_MAX, &json);
		json_uint(&json, "all_groups", totals->names.n_items);
		json_object_end(&json);
	}
	json_array_end(&json);
	page_block_end(&json);
}
