#include "client/base/sentences.h"

#include <stdarg.h>

#include "common/base/quantity.h"
#include "common/base/text.h"

#define LINE_COLUMNS 100

void sentences_deinit(struct sentences *sentences)
{
	for (size_t i = 0; i < sentences->n_items; i++)
		free(sentences->items[i].text);
	free(sentences->items);
	*sentences = (struct sentences){ 0 };
}

struct counted_text format_counted(uint64_t n, const char *noun)
{
	struct counted_text counted;
	snprintf(counted.text, sizeof(counted.text), "%.28s %.40s%s", format_count(n).text, noun,
		 n == 1 ? "" : "s");
	return counted;
}

void sentences_add_about(struct sentences *sentences, uint64_t weight, struct subject subject,
			 const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0) {
		sentences->failed = true;
		return;
	}

	_cleanup_free_ char *owned = text;
	for (size_t i = 0; i < sentences->n_items; i++)
		if (text_equal(sentences->items[i].text, text))
			return;
	if (!array_reserve(sentences->items, sentences->capacity, sentences->n_items + 1)) {
		sentences->failed = true;
		return;
	}

	size_t at = sentences->n_items++;
	for (; at > 0 && sentences->items[at - 1].weight < weight; at--)
		sentences->items[at] = sentences->items[at - 1];
	sentences->items[at] = (struct sentence){ take_ptr(owned), weight, subject };
}

/* A figure stays on the line of its unit, and "tid" on that of its number. */
static size_t word_length(const char *text)
{
	size_t length = strcspn(text, " ");
	bool binds = length > 0 && ((text[length - 1] >= '0' && text[length - 1] <= '9') ||
				    strncmp(text, "(tid ", 5) == 0);
	return binds && text[length] ? length + 1 + strcspn(text + length + 1, " ") : length;
}

static void put_wrapped(const char *text, size_t indent, struct buffer *out)
{
	for (size_t column = indent; *text;) {
		size_t length = word_length(text);
		if (column > indent && column + 1 + length > LINE_COLUMNS) {
			buffer_printf(out, "\n%*s", (int)indent, "");
			column = indent;
		} else if (column > indent) {
			buffer_put_text(out, " ");
			column++;
		}
		text_put_escaped(out, text, length);
		column += length;
		text += length + (text[length] == ' ');
	}
	buffer_put_text(out, "\n");
}

void sentences_put_text(const struct sentences *sentences, const char *lead, struct buffer *out)
{
	out->failed |= sentences->failed;
	for (size_t i = 0; i < sentences->n_items; i++) {
		buffer_put_text(out, lead);
		put_wrapped(sentences->items[i].text, strlen(lead), out);
	}
}

void sentences_put_json(const struct sentences *sentences, struct json *json, const char *key)
{
	json->out->failed |= sentences->failed;
	json_array(json, key);
	for (size_t i = 0; i < sentences->n_items; i++)
		json_string(json, NULL, sentences->items[i].text);
	json_array_end(json);
}
