#include "daemon/config/ini.h"

#include <ctype.h>
#include <iconv.h>

#include "common/base/text.h"

static int decode_utf16(const void *bytes, size_t size, struct buffer *out, struct error *err)
{
	size_t room = size * 2;
	char *from = (char *)bytes, *to = (char *)buffer_reserve(out, room);
	if (!to)
		return error_no_memory(err);

	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	bool converted = false;
	if ((intptr_t)converter != -1) {
		converted = iconv(converter, &from, &size, &to, &room) != (size_t)-1;
		iconv_close(converter);
	}
	if (!converted)
		return error_say(err, -EILSEQ, "it cannot be read as UTF-16; save it as UTF-8");
	out->size = (size_t)(to - (char *)out->data);
	return 0;
}

/* Leaves LF as the only line end, and plain spaces as the only invisible characters. */
static void put_plain(struct buffer *out, const char *at, const char *end)
{
	static const struct {
		const char *from, *to;
	} replacements[] = {
		{ "\r\r\n", "\n" },	{ "\r\n", "\n" },	{ "\r", "\n" },
		{ "\xef\xbb\xbf", "" }, { "\xe2\x80\x8b", "" }, { "\xc2\xa0", " " },
	};

	while (at < end) {
		size_t used = 0;
		array_foreach(row, replacements) {
			size_t length = strlen(row->from);
			if (!used && length <= (size_t)(end - at) &&
			    !memcmp(at, row->from, length)) {
				buffer_put_text(out, row->to);
				used = length;
			}
		}
		if (!used)
			buffer_put(out, at, used = 1);
		at += used;
	}
}

int ini_init(struct ini *ini, const void *bytes, size_t size, struct error *err)
{
	*ini = (struct ini){ 0 };
	if (size == 0)
		return 0;

	_cleanup_buffer_ struct buffer decoded = { 0 };
	if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2))) {
		int r = decode_utf16(bytes, size, &decoded, err);
		if (r < 0)
			return r;
		bytes = decoded.data;
		size = decoded.size;
	}
	if (memchr(bytes, 0, size))
		return error_say(err, -EILSEQ, "it holds a zero byte; save it as UTF-8 text");

	put_plain(&ini->text, bytes, (const char *)bytes + size);
	buffer_text(&ini->text);
	return ini->text.failed ? error_no_memory(err) : 0;
}

void ini_deinit(struct ini *ini)
{
	buffer_deinit(&ini->text);
	buffer_deinit(&ini->line);
}

/* A comment starts a line, or follows a space outside quotes. */
static char *cut_comment(char *line)
{
	char quote = 0;
	for (char *at = line; *at; at++) {
		if (quote) {
			quote = *at == quote ? '\0' : quote;
		} else if (*at == '"' || *at == '\'') {
			quote = *at;
		} else if (strchr("#;", *at) && (at == line || isspace((unsigned char)at[-1]))) {
			*at = '\0';
			break;
		}
	}
	return text_trim(line);
}

/* Joins the next logical line in ini->line, and returns the number of its first line, or 0. */
static unsigned read_line(struct ini *ini)
{
	unsigned first = 0;
	buffer_clear(&ini->line);
	while (ini->offset < ini->text.size) {
		char *line = (char *)ini->text.data + ini->offset;
		size_t length = strcspn(line, "\n");
		line[length] = '\0';
		ini->offset += length + 1;
		ini->n_lines_read++;

		line = text_trim(line);
		if (*line == '#' || *line == ';' || (!*line && !first))
			continue;

		first = first ? first : ini->n_lines_read;
		line = cut_comment(line);
		bool continues = text_ends_with(line, "\\");
		if (continues)
			line[strlen(line) - 1] = '\0';
		buffer_printf(&ini->line, "%s ", text_trim(line));
		if (!continues)
			break;
	}
	return first;
}

static char *unquote(char *value)
{
	size_t length = strlen(value);
	if (length < 2 || !strchr("\"'", *value) || strchr(value + 1, *value) != value + length - 1)
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

int ini_next(struct ini *ini, struct ini_entry *entry, struct error *err)
{
	char *line;
	do {
		*entry = (struct ini_entry){ .line = read_line(ini) };
		if (entry->line == 0)
			return 0;
		buffer_text(&ini->line);
		if (ini->line.failed)
			return error_no_memory(err);
		line = text_trim((char *)ini->line.data);
	} while (!*line);

	if (*line == '[') {
		if (!text_ends_with(line, "]"))
			return error_say(err, -EINVAL, "the heading '%.80s' does not end with ']'",
					 line);
		line[strlen(line) - 1] = '\0';
		entry->section = text_trim(line + 1);
		return 1;
	}

	char *equals = strchr(line, '=');
	if (!equals || equals == line)
		return error_say(err, -EINVAL, "'%.80s' is not of the form Key=value", line);
	*equals = '\0';
	entry->key = text_trim(line);
	entry->value = unquote(text_trim(equals + 1));
	return 1;
}
