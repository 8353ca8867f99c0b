/*
 * Writes compact JSON into a buffer. `key` is NULL for an array's element and for the outermost
 * value. Any bytes become a valid string that is also safe inside an HTML <script>.
 */
#pragma once

#include "common/base/buffer.h"

struct json {
	struct buffer *out;
	bool after_value;
};

void json_object(struct json *json, const char *key);
void json_object_end(struct json *json);
void json_array(struct json *json, const char *key);
void json_array_end(struct json *json);

void json_uint(struct json *json, const char *key, uint64_t value);
void json_int(struct json *json, const char *key, int64_t value);
void json_double(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
/* A NULL `text` gives null. */
void json_string(struct json *json, const char *key, const char *text);
void json_text(struct json *json, const char *key, const void *bytes, size_t size);

/* Ends a line, and is ready for another outermost value. */
void json_end_line(struct json *json);
