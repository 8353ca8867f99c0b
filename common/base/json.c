#include "common/base/json.h"

#include <inttypes.h>
#include <math.h>

#include "common/base/text.h"

static bool is_plain(uint8_t byte)
{
	return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\' && byte != '<';
}

/* Writes one character that is not plain, and returns its length. */
static size_t put_special(struct buffer *out, const uint8_t *at, size_t size)
{
	size_t length = text_utf8_length(at, size);
	if (length == 0)
		buffer_put_text(out, "\\ufffd");
	else if (*at == '"' || *at == '\\')
		buffer_printf(out, "\\%c", *at);
	else if (*at == '\n')
		buffer_put_text(out, "\\n");
	else if (length == 1 || (*at == 0xc2 && at[1] < 0xa0))
		buffer_printf(out, "\\u%04x", at[length - 1]);
	else
		buffer_put(out, at, length);
	return MAX(length, 1);
}

static void put_quoted(struct buffer *out, const uint8_t *bytes, size_t size)
{
	buffer_put(out, "\"", 1);
	for (size_t i = 0; i < size;) {
		size_t start = i;
		while (i < size && is_plain(bytes[i]))
			i++;
		buffer_put(out, bytes + start, i - start);
		if (i < size)
			i += put_special(out, bytes + i, size - i);
	}
	buffer_put(out, "\"", 1);
}

static struct buffer *start_value(struct json *json, const char *key)
{
	if (json->after_value)
		buffer_put(json->out, ",", 1);
	if (key) {
		put_quoted(json->out, (const uint8_t *)key, strlen(key));
		buffer_put(json->out, ":", 1);
	}
	json->after_value = true;
	return json->out;
}

void json_object(struct json *json, const char *key)
{
	buffer_put(start_value(json, key), "{", 1);
	json->after_value = false;
}

void json_object_end(struct json *json)
{
	buffer_put(json->out, "}", 1);
	json->after_value = true;
}

void json_array(struct json *json, const char *key)
{
	buffer_put(start_value(json, key), "[", 1);
	json->after_value = false;
}

void json_array_end(struct json *json)
{
	buffer_put(json->out, "]", 1);
	json->after_value = true;
}

void json_uint(struct json *json, const char *key, uint64_t value)
{
	buffer_printf(start_value(json, key), "%" PRIu64, value);
}

void json_int(struct json *json, const char *key, int64_t value)
{
	buffer_printf(start_value(json, key), "%" PRId64, value);
}

void json_double(struct json *json, const char *key, double value)
{
	if (isfinite(value))
		buffer_printf(start_value(json, key), "%.15g", value);
	else
		json_null(json, key);
}

void json_bool(struct json *json, const char *key, bool value)
{
	buffer_put_text(start_value(json, key), value ? "true" : "false");
}

void json_null(struct json *json, const char *key)
{
	buffer_put_text(start_value(json, key), "null");
}

void json_string(struct json *json, const char *key, const char *text)
{
	if (text)
		json_text(json, key, text, strlen(text));
	else
		json_null(json, key);
}

void json_text(struct json *json, const char *key, const void *bytes, size_t size)
{
	put_quoted(start_value(json, key), bytes, size);
}

void json_end_line(struct json *json)
{
	buffer_put(json->out, "\n", 1);
	json->after_value = false;
}
