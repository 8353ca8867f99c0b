/* json-c's names clash with those of common/base/json.h, so only this file includes it. */
#include "client/stalls/row_parser.h"

#include <json-c/json.h>

#include "client/base/when.h"
#include "common/base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ROW_OPENING "{\"version\""

void row_parser_deinit(struct row_parser *parser)
{
	json_object_put(parser->object);
	if (parser->tokener)
		json_tokener_free(parser->tokener);
	*parser = (struct row_parser){ 0 };
}

static const char *get_text(const json_object *object, const char *key)
{
	json_object *value = json_object_object_get(object, key);
	return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static uint64_t get_number(const json_object *object, const char *key, uint64_t max)
{
	int64_t value = json_object_get_int64(json_object_object_get(object, key));
	return value > 0 && (uint64_t)value <= max ? (uint64_t)value : 0;
}

/* Keys mostly come in the table's order, so each search begins where the last one ended. */
static void take_texts(const json_object *object, struct stall_row *ret)
{
	size_t next = 0;
	json_object_object_foreach(object, key, value)
	{
		if (!json_object_is_type(value, json_type_string))
			continue;
		for (size_t n_tried = 0; n_tried < N_STALL_ROW_TEXTS; n_tried++) {
			size_t i = (next + n_tried) % N_STALL_ROW_TEXTS;
			if (key[0] == stall_row_texts[i].key[0] &&
			    text_equal(key, stall_row_texts[i].key)) {
				stall_row_set_text(ret, i, json_object_get_string(value));
				next = i + 1;
				break;
			}
		}
	}
}

static int take_members(const json_object *object, struct stall_row *ret)
{
	if (!json_object_is_type(object, json_type_object))
		return -EBADMSG;
	if (get_number(object, "version", INT64_MAX) > STALL_ROW_VERSION)
		return -EPROTO;

	const char *start_text = get_text(object, "start");
	struct when start;
	if (!start_text || when_parse(start_text, &start, NULL) < 0 || start.kind != WHEN_REALTIME)
		return -EBADMSG;

	*ret = (struct stall_row){
		.start_ns = start.ns,
		.duration_ns = get_number(object, "duration_ns", INT64_MAX),
		.count = get_number(object, "count", UINT32_MAX) ?: 1,
		.total_ns = get_number(object, "total_ns", INT64_MAX),
		.tid = (int32_t)get_number(object, "tid", INT32_MAX),
		.pid = (int32_t)get_number(object, "pid", INT32_MAX),
		.container_pid = (int32_t)get_number(object, "container_pid", INT32_MAX),
		.is_ongoing = json_object_get_boolean(json_object_object_get(object, "ongoing")),
		.is_kill = json_object_get_boolean(json_object_object_get(object, "killed")),
	};
	take_texts(object, ret);
	return !text_is_empty(ret->id) && ret->mechanism ? 1 : -EBADMSG;
}

static int parse_object(struct row_parser *parser, const char *text, size_t size,
			struct stall_row *ret)
{
	json_object_put(parser->object);
	json_tokener_reset(parser->tokener);
	parser->object = json_tokener_parse_ex(parser->tokener, text, (int)size);
	return take_members(parser->object, ret);
}

int row_parse(struct row_parser *parser, const char *line, size_t size, struct stall_row *ret)
{
	if (!parser->tokener && !(parser->tokener = json_tokener_new()))
		return -ENOMEM;

	/* A power cut can leave NULs, and files that were joined have a mark in the middle. */
	const char *end = line + size;
	while (line < end && strchr(" \t\r" BYTE_ORDER_MARK, *line))
		line++;
	if (line == end)
		return 0;

	int r = parse_object(parser, line, (size_t)(end - line), ret);
	if (r != -EBADMSG)
		return r;

	/* A whole row may have been appended to a torn one. */
	line = memmem(line + 1, (size_t)(end - line - 1), ROW_OPENING, strlen(ROW_OPENING));
	return line ? parse_object(parser, line, (size_t)(end - line), ret) : r;
}
