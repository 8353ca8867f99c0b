#include "daemon/stall_log/row.h"

#include "common/base/text.h"

#define DEPTH_MAX 4
#define LISTED_MAX 1024

DEFINE_CLEANUP(struct json_tokener *, json_tokener_free);

static struct json_object *member(struct json_object *row, const char *key, enum json_type type)
{
	struct json_object *value = json_object_object_get(row, key);
	return json_object_is_type(value, type) ? value : NULL;
}

struct json_object *row_parse_any(const char *line, size_t size)
{
	_cleanup_(json_tokener_freep) struct json_tokener *tokener =
		json_tokener_new_ex(DEPTH_MAX + 1);
	if (!tokener || !text_is_utf8(line, size))
		return NULL;
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	_cleanup_row_ struct json_object *row = json_tokener_parse_ex(tokener, line, (int)size);
	bool has_time = row_number(row, "duration_ns") || row_flag(row, "killed");
	return *row_text(row, "id") && has_time ? take_ptr(row) : NULL;
}

struct json_object *row_parse(const char *line, size_t size)
{
	_cleanup_row_ struct json_object *row = row_parse_any(line, size);
	bool is_row = *row_text(row, "mechanism") && row_number(row, "start_ns") &&
		      row_count_listed(row) <= LISTED_MAX;
	return is_row ? take_ptr(row) : NULL;
}

const char *row_text(struct json_object *row, const char *key)
{
	return json_object_get_string(member(row, key, json_type_string)) ?: "";
}

/* Far below where a sum of two could wrap. */
static uint64_t number_of(struct json_object *value)
{
	int64_t number = json_object_get_int64(value);
	return number > 0 && number < INT64_MAX / 2 ? (uint64_t)number : 0;
}

uint64_t row_number(struct json_object *row, const char *key)
{
	return number_of(member(row, key, json_type_int));
}

bool row_flag(struct json_object *row, const char *key)
{
	return json_object_get_boolean(member(row, key, json_type_boolean));
}

static void set(struct json_object *row, const char *key, struct json_object *value)
{
	if (json_object_object_add(row, key, value) < 0)
		json_object_put(value);
}

void row_set_text(struct json_object *row, const char *key, const char *text)
{
	_cleanup_buffer_ struct buffer valid = { 0 };
	if (text)
		text_put_utf8(&valid, text, strlen(text));
	set(row, key, valid.size ? json_object_new_string(buffer_text(&valid)) : NULL);
}

void row_set_number(struct json_object *row, const char *key, uint64_t number)
{
	set(row, key, json_object_new_int64((int64_t)number));
}

/* clang-format off */
#define NAME(member) #member, offsetof(struct cgroup_names, member)
/* clang-format on */

static const struct name_key {
	const char *key;
	size_t offset;
	bool is_optional;
} name_keys[] = {
	{ NAME(unit) },	       { NAME(container) },	     { NAME(pod) },
	{ NAME(namespace) },   { NAME(container_id), true }, { NAME(pod_uid), true },
	{ NAME(image), true }, { NAME(runtime), true },
};

struct cgroup_names row_names(struct json_object *row)
{
	struct cgroup_names names = { 0 };
	array_foreach(name, name_keys) {
		const char *text = row_text(row, name->key);
		*(const char **)((char *)&names + name->offset) = *text ? text : NULL;
	}
	return names;
}

void row_set_names(struct json_object *row, const struct cgroup_names *names)
{
	array_foreach(name, name_keys) {
		const char *text = *(const char *const *)((const char *)names + name->offset);
		if (text || !name->is_optional)
			row_set_text(row, name->key, text);
	}
}

const char *row_owner(struct json_object *row, char ret[static CGROUP_LABEL_BYTES])
{
	struct cgroup_names names = row_names(row);
	return cgroup_names_owner(&names, ret) ?: "";
}

size_t row_count_listed(struct json_object *row)
{
	struct json_object *list = member(row, "stalls", json_type_array);
	return list ? json_object_array_length(list) : 0;
}

struct row_stall row_listed(struct json_object *row, size_t index)
{
	struct json_object *item =
		json_object_array_get_idx(member(row, "stalls", json_type_array), index);
	uint64_t numbers[3] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(numbers) && json_object_is_type(item, json_type_array);
	     i++)
		numbers[i] = number_of(json_object_array_get_idx(item, i));
	return (struct row_stall){ (int32_t)numbers[0],
				   { numbers[1], MAX(numbers[1], numbers[2]) },
				   row_flag(row, "killed") };
}

void row_list(struct json_object *row, struct row_stall stall)
{
	if (row_count_listed(row) == 0)
		set(row, "stalls", json_object_new_array());
	struct json_object *list = member(row, "stalls", json_type_array);
	_cleanup_row_ struct json_object *item = json_object_new_array();
	if (!list || !item || row_count_listed(row) == LISTED_MAX)
		return;
	json_object_array_add(item, json_object_new_int(stall.tid));
	json_object_array_add(item, json_object_new_int64((int64_t)stall.range.from_ns));
	json_object_array_add(item, json_object_new_int64((int64_t)stall.range.to_ns));
	json_object_array_add(list, take_ptr(item));
}

struct row_stall row_lead(struct json_object *row)
{
	uint64_t from_ns = row_number(row, "start_ns");
	bool is_kill = row_flag(row, "killed");
	return (struct row_stall){ (int32_t)row_number(row, "tid"),
				   { from_ns,
				     from_ns + (is_kill ? 1 : row_number(row, "duration_ns")) },
				   is_kill };
}

void row_drop_working_keys(struct json_object *row)
{
	static const char *const keys[] = { "start_ns", "end_ns", "stalls" };
	array_foreach(key, keys)
		json_object_object_del(row, *key);
}
