#include "daemon/core/exposition.h"

#include "common/base/text.h"

static void put_heading(struct buffer *out, const char *name, const char *help, const char *type)
{
	buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void exposition_family(struct buffer *out, const char *name, const char *help)
{
	put_heading(out, name, help, text_ends_with(name, "_total") ? "counter" : "gauge");
}

void exposition_histogram(struct buffer *out, const char *name, const char *help)
{
	put_heading(out, name, help, "histogram");
}

/* The text also goes to terminals, so control characters become visible first. */
static void put_value(struct buffer *out, const char *value)
{
	_cleanup_buffer_ struct buffer inert = { 0 };
	text_put_escaped(&inert, value, strlen(value));
	out->failed |= inert.failed;
	for (const char *rest = buffer_text(&inert); *rest;) {
		size_t plain = strcspn(rest, "\\\"");
		buffer_put(out, rest, plain);
		rest += plain;
		if (*rest)
			buffer_printf(out, "\\%c", *rest++);
	}
}

void exposition_sample(struct buffer *out, const char *name, const char *const *labels,
		       double value)
{
	buffer_put_text(out, name);
	for (size_t i = 0; labels && labels[i]; i += 2) {
		buffer_printf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
		put_value(out, labels[i + 1]);
		buffer_put_text(out, labels[i + 2] ? "\"" : "\"}");
	}
	buffer_printf(out, " %.15g\n", value);
}

void exposition_single(struct buffer *out, const char *name, const char *help, double value)
{
	exposition_family(out, name, help);
	exposition_sample(out, name, NULL, value);
}
