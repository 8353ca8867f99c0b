/* A row of the stall log, as a JSON object. The explainer's rows are not trusted to have a shape.
 */
#pragma once

#include <json-c/json.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/containers/cgroup_names.h"
#include "common/trace/time_range.h"

DEFINE_CLEANUP(struct json_object *, json_object_put);
#define _cleanup_row_ _cleanup_(json_object_putp)

/* NULL unless the line is a row. */
struct json_object *row_parse(const char *line, size_t size);
/* The same for a row of any log, which needs only an id and a length. */
struct json_object *row_parse_any(const char *line, size_t size);

/* "" and 0 for what is missing, or of another type. */
const char *row_text(struct json_object *row, const char *key);
uint64_t row_number(struct json_object *row, const char *key);
bool row_flag(struct json_object *row, const char *key);

/* Any bytes become UTF-8. A NULL or empty `text` gives null. */
void row_set_text(struct json_object *row, const char *key, const char *text);
void row_set_number(struct json_object *row, const char *key, uint64_t number);

/* The victim's. They borrow from the row. */
struct cgroup_names row_names(struct json_object *row);
void row_set_names(struct json_object *row, const struct cgroup_names *names);
/* As cgroup_names_owner(), but "" for none. */
const char *row_owner(struct json_object *row, char ret[static CGROUP_LABEL_BYTES]);

/*
 * Until it is written, a row also says when its stalls were by the trace's clock, and lists them.
 */
struct row_stall {
	int32_t tid;
	struct time_range range;
	bool is_kill; /* a moment, which is no part of a stall around it */
};
size_t row_count_listed(struct json_object *row);
struct row_stall row_listed(struct json_object *row, size_t index);
void row_list(struct json_object *row, struct row_stall stall);
/* The one that the row names. */
struct row_stall row_lead(struct json_object *row);
void row_drop_working_keys(struct json_object *row);
