#include "common/kernel/printk_formats.h"

#include "common/base/id_map.h"
#include "common/base/text.h"

struct printk_formats {
	char *text; /* a copy of the file, which holds the strings */
	size_t text_bytes;
	struct id_map by_address;
};

/* The kernel escapes these three characters, and leaves a backslash as it is. */
static void unescape(char *text)
{
	char *to = text;
	for (const char *from = text; *from; from++) {
		if (from[0] != '\\' || !from[1] || !strchr("nt\"", from[1])) {
			*to++ = *from;
			continue;
		}
		from++;
		*to++ = *from == 'n' ? '\n' : *from == 't' ? '\t' : '"';
	}
	*to = 0;
}

/* 0xADDRESS : "TEXT" */
static bool add_line(struct printk_formats *strings, char *line)
{
	static const char separator[] = " : \"";
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	if (address == 0 || !text_after(rest, separator))
		return true;

	char *text = rest + strlen(separator);
	if (!text_ends_with(text, "\""))
		return true;
	text[strlen(text) - 1] = 0;
	unescape(text);
	return id_map_put(&strings->by_address, address, text);
}

struct printk_formats *printk_formats_parse(const char *text)
{
	_cleanup_(printk_formats_freep) struct printk_formats *strings =
		calloc(1, sizeof(*strings));
	if (!strings)
		return NULL;
	strings->text = strdup(text);
	if (!strings->text)
		return NULL;
	strings->text_bytes = strlen(text);

	for (char *rest = strings->text; rest;)
		if (!add_line(strings, strsep(&rest, "\n")))
			return NULL;
	return take_ptr(strings);
}

void printk_formats_free(struct printk_formats *strings)
{
	if (!strings)
		return;
	id_map_deinit(&strings->by_address);
	free(strings->text);
	free(strings);
}

size_t printk_formats_size_bytes(const struct printk_formats *strings)
{
	if (!strings)
		return 0;
	return strings->text_bytes + strings->by_address.n_slots * sizeof(struct id_map_slot);
}

const char *printk_formats_find(const struct printk_formats *strings, uint64_t address)
{
	return strings ? id_map_get(&strings->by_address, address) : NULL;
}
