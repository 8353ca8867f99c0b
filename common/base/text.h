/* Strings, and keeping traced text inert: it may hold any bytes. */
#pragma once

#include <string.h>

#include "common/base/buffer.h"

static inline bool text_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool text_is_empty(const char *text)
{
	return !text || !*text;
}

/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
static inline const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);
	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix);

/* Copies as much as fits, and always terminates. */
void text_copy(char *to, size_t to_bytes, const char *from);

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* The whole of `text` as a decimal number of at most `max`. */
_must_check_ bool text_to_uint(const char *text, uint64_t max, uint64_t *ret);

/* The length of the well-formed UTF-8 character at the start of `bytes`, or 0. */
size_t text_utf8_length(const void *bytes, size_t size);
bool text_is_utf8(const void *bytes, size_t size);

/* Appends `bytes`, with U+FFFD for each byte that is not UTF-8. */
void text_put_utf8(struct buffer *out, const void *bytes, size_t size);

/* For terminals and logs: control characters and bytes that are not UTF-8 become \n, \t or \xNN. */
void text_put_escaped(struct buffer *out, const void *bytes, size_t size);
const char *text_escape_into(char *to, size_t to_bytes, const void *bytes, size_t size);

/* How many single-character edits turn one into the other, for "did you mean". */
unsigned text_distance(const char *a, const char *b);

uint64_t text_hash(const void *bytes, size_t size);
