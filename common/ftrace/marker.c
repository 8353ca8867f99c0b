#include "common/ftrace/marker.h"

#include "common/base/reader.h"

/* More digits than these might overflow the importer's integers. */
#define PID_DIGITS_MAX 9
#define NUMBER_DIGITS_MAX 18

/* What follows each phase letter: p is a process id, t a text, n a number. The rest is free. */
static const struct {
	char phase;
	const char *parts;
} phases[] = {
	{ 'B', "p" },	{ 'E', "" },	{ 'I', "pt" },	 { 'N', "ptt" },  { 'C', "ptn" },
	{ 'S', "ptn" }, { 'F', "ptn" }, { 'G', "pttn" }, { 'H', "pttn" }, { 'H', "ptn$" },
};

static struct reader take_part(struct reader *text)
{
	const uint8_t *bar = memchr(text->at, '|', reader_left(text));
	struct reader part = reader_slice(text, bar ? (size_t)(bar - text->at) : reader_left(text));
	text->at += bar != NULL;
	return part;
}

static bool is_digits(struct reader part, size_t n_max)
{
	for (const uint8_t *at = part.at; at < part.end; at++)
		if (*at < '0' || *at > '9')
			return false;
	return reader_left(&part) > 0 && reader_left(&part) <= n_max;
}

static bool has_parts(struct reader text, const char *parts)
{
	for (; *parts; parts++) {
		if (*parts == '$')
			return reader_left(&text) == 0;

		struct reader part = take_part(&text);
		if (reader_left(&part) == 0 || (*parts == 'p' && !is_digits(part, PID_DIGITS_MAX)))
			return false;
		part.at += *part.at == '-';
		if (*parts == 'n' && !is_digits(part, NUMBER_DIGITS_MAX))
			return false;
	}
	return true;
}

bool marker_is_systrace(const void *text, size_t size)
{
	struct reader rest = reader_over(text, size);
	while (reader_left(&rest) && rest.end[-1] == '\n')
		rest.end--;

	/* The importer looks only at the first letter, and would end a slice at "Exiting". */
	struct reader phase = take_part(&rest);
	if (reader_left(&phase) != 1)
		return false;
	array_foreach(row, phases)
		if (row->phase == (char)*phase.at && has_parts(rest, row->parts))
			return true;
	return false;
}
