#include "common/base/text.h"

#include <ctype.h>

#define DISTANCE_MAX_LENGTH 128

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

void text_copy(char *to, size_t to_bytes, const char *from)
{
	size_t length = strnlen(from, to_bytes - 1);
	memcpy(to, from, length);
	to[length] = '\0';
}

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t n = strlen(text); n > 0 && isspace((unsigned char)text[n - 1]); n--)
		text[n - 1] = '\0';
	return text;
}

bool text_to_uint(const char *text, uint64_t max, uint64_t *ret)
{
	if (!isdigit((unsigned char)*text))
		return false;

	char *end;
	errno = 0;
	uint64_t value = strtoull(text, &end, 10);
	if (errno || *end || value > max)
		return false;
	*ret = value;
	return true;
}

size_t text_utf8_length(const void *bytes, size_t size)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *at = bytes;
	if (size == 0)
		return 0;
	if (at[0] < 0x80)
		return 1;

	size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
	if (at[0] < 0xc0 || at[0] > 0xf4 || length > size)
		return 0;

	uint32_t point = at[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (at[i] & 0x3f);
	}
	bool surrogate = point >= 0xd800 && point <= 0xdfff;
	return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool text_is_utf8(const void *bytes, size_t size)
{
	for (size_t i = 0, length; i < size; i += length) {
		length = text_utf8_length((const uint8_t *)bytes + i, size - i);
		if (length == 0)
			return false;
	}
	return true;
}

void text_put_utf8(struct buffer *out, const void *bytes, size_t size)
{
	const uint8_t *at = bytes;
	for (size_t i = 0; i < size;) {
		size_t length = text_utf8_length(at + i, size - i);
		if (length)
			buffer_put(out, at + i, length);
		else
			buffer_put_text(out, "\xef\xbf\xbd");
		i += MAX(length, 1);
	}
}

/* Writes the first character's inert form to `piece`, and returns how many bytes that used up. */
static size_t escape_one(char piece[static 8], const uint8_t *at, size_t size)
{
	size_t length = text_utf8_length(at, size);
	bool c0 = at[0] < 0x20 || at[0] == 0x7f;
	bool c1 = length == 2 && at[0] == 0xc2 && at[1] < 0xa0;
	if (length && !c0 && !c1) {
		memcpy(piece, at, length);
		piece[length] = '\0';
		return length;
	}

	if (at[0] == '\n' || at[0] == '\t')
		snprintf(piece, 8, "\\%c", at[0] == '\n' ? 'n' : 't');
	else
		snprintf(piece, 8, "\\x%02x", at[0]);
	return 1;
}

void text_put_escaped(struct buffer *out, const void *bytes, size_t size)
{
	const uint8_t *text = bytes;
	for (size_t i = 0; i < size;) {
		size_t plain_from = i;
		while (i < size && text[i] >= 0x20 && text[i] < 0x7f)
			i++;
		buffer_put(out, text + plain_from, i - plain_from);
		if (i == size)
			break;
		char piece[8];
		i += escape_one(piece, text + i, size - i);
		buffer_put_text(out, piece);
	}
}

const char *text_escape_into(char *to, size_t to_bytes, const void *bytes, size_t size)
{
	size_t used = 0;
	for (size_t i = 0; i < size;) {
		char piece[8];
		i += escape_one(piece, (const uint8_t *)bytes + i, size - i);
		size_t length = strlen(piece);
		if (used + length >= to_bytes)
			break;
		memcpy(to + used, piece, length + 1);
		used += length;
	}
	to[used] = '\0';
	return to;
}

unsigned text_distance(const char *a, const char *b)
{
	size_t n_a = strnlen(a, DISTANCE_MAX_LENGTH), n_b = strnlen(b, DISTANCE_MAX_LENGTH);
	unsigned row[DISTANCE_MAX_LENGTH + 1];
	for (unsigned j = 0; j <= DISTANCE_MAX_LENGTH; j++)
		row[j] = j;

	for (size_t i = 0; i < n_a; i++) {
		unsigned diagonal = row[0]++;
		for (size_t j = 0; j < n_b; j++) {
			bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
			unsigned replace = diagonal + differ, insert = MIN(row[j], row[j + 1]) + 1;
			diagonal = row[j + 1];
			row[j + 1] = MIN(replace, insert);
		}
	}
	return row[n_b];
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 29;
}

uint64_t text_hash(const void *bytes, size_t size)
{
	const uint8_t *at = bytes;
	uint64_t hash = mix(1, size), word;
	for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; size > 0; size--)
		word = word << 8 | at[size - 1];
	return mix(hash, word);
}
