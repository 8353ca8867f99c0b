#include "client/stalls/row.h"

#include "client/stalls/row_identity.h"
#include "common/base/json.h"
#include "common/base/text.h"

/* clang-format off */
#define TEXT(member) { #member, offsetof(struct stall_row, member) }
/* clang-format on */

const struct stall_row_text stall_row_texts[N_STALL_ROW_TEXTS] = {
	TEXT(id),
	TEXT(host),
	TEXT(boot_id),
	TEXT(kernel),
	TEXT(comm),
	TEXT(unit),
	TEXT(container),
	TEXT(pod),
	TEXT(namespace),
	TEXT(mechanism),
	TEXT(confidence),
	TEXT(object),
	TEXT(culprit_comm),
	TEXT(culprit_unit),
	TEXT(summary),
	TEXT(trace),
	TEXT(not_saved),
	TEXT(other_units),
	TEXT(other_containers),
	TEXT(cgroup),
	TEXT(container_id),
	TEXT(pod_uid),
	TEXT(image),
	TEXT(runtime),
	TEXT(culprit_container),
	TEXT(culprit_pod),
	TEXT(culprit_namespace),
};

/* Where in that table the numbers are written, and the keys begin that may be left out. */
#define TEXTS_BEFORE_NUMBERS 4
#define TEXTS_ALWAYS_WRITTEN 16

static const char *text_of(const struct stall_row *row, size_t index)
{
	return *(const char *const *)((const char *)row + stall_row_texts[index].offset);
}

void stall_row_set_text(struct stall_row *row, size_t index, const char *text)
{
	*(const char **)((char *)row + stall_row_texts[index].offset) = text;
}

struct cgroup_names stall_row_names(const struct stall_row *row)
{
	return (struct cgroup_names){ row->unit,  row->container, row->pod,	     row->namespace,
				      row->image, row->runtime,	  row->container_id, row->pod_uid };
}

struct cgroup_names stall_row_culprit_names(const struct stall_row *row)
{
	return (struct cgroup_names){ row->culprit_unit, row->culprit_container, row->culprit_pod,
				      row->culprit_namespace };
}

static void put_id(struct json *json, const char *key, int32_t id)
{
	if (id)
		json_int(json, key, id);
	else
		json_null(json, key);
}

static void put_numbers(const struct stall_row *row, struct json *json)
{
	row_put_start(row->start_ns, json);
	json_uint(json, "duration_ns", row->duration_ns);
	json_uint(json, "count", row->count);
	put_id(json, "tid", row->tid);
	put_id(json, "pid", row->pid);
}

void stall_row_put_members(const struct stall_row *row, struct json *json)
{
	json_uint(json, "version", STALL_ROW_VERSION);
	for (size_t i = 0; i < N_STALL_ROW_TEXTS; i++) {
		if (i == TEXTS_BEFORE_NUMBERS)
			put_numbers(row, json);
		if (i < TEXTS_ALWAYS_WRITTEN || text_of(row, i))
			json_string(json, stall_row_texts[i].key, text_of(row, i));
	}
	if (row->container_pid)
		json_int(json, "container_pid", row->container_pid);
	if (row->total_ns)
		json_uint(json, "total_ns", row->total_ns);
	if (row->is_ongoing)
		json_bool(json, "ongoing", true);
	if (row->is_kill)
		json_bool(json, "killed", true);
}

void stall_row_put_json(const struct stall_row *row, struct buffer *out)
{
	struct json json = { .out = out };
	json_object(&json, NULL);
	stall_row_put_members(row, &json);
	json_object_end(&json);
	json_end_line(&json);
}

/* In a packed row, a pointer only says whether its text follows. */
void stall_row_pack(const struct stall_row *row, struct buffer *out)
{
	buffer_put(out, row, sizeof(*row));
	for (size_t i = 0; i < N_STALL_ROW_TEXTS; i++)
		if (text_of(row, i))
			buffer_put(out, text_of(row, i), strlen(text_of(row, i)) + 1);
}

size_t stall_row_unpack(const uint8_t *packed, struct stall_row *ret)
{
	memcpy(ret, packed, sizeof(*ret));
	size_t size = sizeof(*ret);
	for (size_t i = 0; i < N_STALL_ROW_TEXTS; i++) {
		if (!text_of(ret, i))
			continue;
		stall_row_set_text(ret, i, (const char *)packed + size);
		size += strlen(text_of(ret, i)) + 1;
	}
	return size;
}
