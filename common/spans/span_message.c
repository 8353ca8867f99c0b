#include "common/spans/span_message.h"

#include <math.h>

#include "common/base/text.h"

/* A sender may be preempted between its readings of the two clocks. */
#define BOOTED_NOISE_NS (500 * NS_PER_MS)

/* Lines that set what the following ones mean. */
enum {
	VERB_PROVIDER = VERB_MALFORMED + 1,
	VERB_THREAD
};

static const struct verb_row {
	const char *word;
	int verb;
	bool needs_text, needs_id, needs_value;
} verbs[] = {
	{ "begin", VERB_BEGIN, .needs_text = true },
	{ "end", VERB_END },
	{ "start", VERB_START, .needs_text = true, .needs_id = true },
	{ "finish", VERB_FINISH, .needs_text = true, .needs_id = true },
	{ "instant", VERB_INSTANT, .needs_text = true },
	{ "counter", VERB_COUNTER, .needs_text = true, .needs_value = true },
	{ "dropped", VERB_DROPPED, .needs_value = true },
	{ "provider", VERB_PROVIDER, .needs_text = true },
	{ "thread", VERB_THREAD, .needs_text = true },
};

struct line {
	struct span_message message;
	bool has_value;
	struct reader version;
};

/* What comes before the next `separator`, which is skipped; or all that is left. */
static struct reader take_until(struct reader *r, char separator)
{
	const uint8_t *found = memchr(r->at, separator, reader_left(r));
	struct reader part = reader_slice(r, found ? (size_t)(found - r->at) : reader_left(r));
	if (found)
		reader_u8(r);
	return part;
}

/* Some languages end a line with CRLF, and C with the string's NUL. */
static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\0';
}

static struct reader trimmed(struct reader r)
{
	while (r.at < r.end && is_blank(*r.at))
		r.at++;
	while (r.at < r.end && is_blank(r.end[-1]))
		r.end--;
	return r;
}

static bool is_word(struct reader r, const char *word)
{
	return reader_left(&r) == strlen(word) && memcmp(r.at, word, reader_left(&r)) == 0;
}

/* Cuts at a character's end. Control characters and bytes that are not UTF-8 become '?'. */
static void copy_text(char *to, size_t to_bytes, struct reader from)
{
	size_t used = 0;
	while (reader_left(&from) > 0) {
		const uint8_t *at = from.at;
		size_t length = *at < 0x80 ? 1 : text_utf8_length(at, reader_left(&from));
		bool printable = length > 0 && *at >= 0x20 && *at != 0x7f;
		length = MAX(length, 1);
		if (used + length >= to_bytes)
			break;
		memcpy(to + used, printable ? at : (const uint8_t *)"?", length);
		used += length;
		from.at += length;
	}
	to[used] = '\0';
}

static bool parse_uint(struct reader r, uint64_t max, uint64_t *ret)
{
	uint64_t number = 0;
	if (reader_left(&r) == 0 || reader_left(&r) > 19)
		return false;
	for (; r.at < r.end; r.at++) {
		if (*r.at < '0' || *r.at > '9')
			return false;
		number = number * 10 + (uint64_t)(*r.at - '0');
	}
	*ret = number;
	return number <= max;
}

static bool parse_tid(struct reader r, int32_t *ret)
{
	uint64_t tid;
	if (!parse_uint(r, INT32_MAX, &tid))
		return false;
	*ret = (int32_t)tid;
	return true;
}

static bool parse_value(struct reader r, double *ret)
{
	char text[64], *end;
	if (reader_left(&r) == 0 || reader_left(&r) >= sizeof(text))
		return false;
	copy_text(text, sizeof(text), r);
	*ret = strtod(text, &end);
	return !*end && isfinite(*ret);
}

static bool parse_time(struct span_datagram *datagram, struct reader r,
		       struct span_message *message)
{
	bool is_relative = reader_left(&r) > 0 && *r.at == '+';
	r.at += is_relative;
	uint64_t ns;
	if (!parse_uint(r, INT64_MAX, &ns))
		return false;

	ns += is_relative ? MIN(datagram->previous_ns, INT64_MAX) : 0;
	datagram->previous_ns = ns;
	ns -= datagram->clock.offset_ns;
	message->bad_time = ns > datagram->clock.sent_ns + SPAN_AHEAD_MAX_NS ||
			    ns + SPAN_BEHIND_MAX_NS < datagram->clock.sent_ns || ns == 0;
	message->ts_ns = message->bad_time ? datagram->clock.sent_ns : ns;
	return true;
}

static bool parse_booted(struct span_clock *clock, struct reader r)
{
	uint64_t booted_ns;
	if (clock->knows_offset || !parse_uint(r, INT64_MAX, &booted_ns))
		return true;
	uint64_t offset_ns = clock->booted_realtime_ns - booted_ns;
	if (MIN(offset_ns, -offset_ns) > BOOTED_NOISE_NS)
		clock->offset_ns = offset_ns;
	return true;
}

static bool take_field(struct span_datagram *datagram, struct reader field, struct line *line)
{
	struct reader key = take_until(&field, '=');
	if (is_word(key, "ts"))
		return parse_time(datagram, field, &line->message);
	if (is_word(key, "booted"))
		return parse_booted(&datagram->clock, field);
	if (is_word(key, "tid"))
		return parse_tid(field, &line->message.tid);
	if (is_word(key, "value"))
		return line->has_value = parse_value(field, &line->message.value);
	if (is_word(key, "id"))
		copy_text(datagram->id, sizeof(datagram->id), field);
	if (is_word(key, "version"))
		line->version = field;
	return true; /* A later version may know the key. */
}

static const struct verb_row *find_verb(struct reader word)
{
	array_foreach(row, verbs)
		if (is_word(word, row->word))
			return row;
	return NULL;
}

/* Returns the line's verb. */
static int take_line(struct span_datagram *datagram, struct reader text, struct line *line)
{
	struct reader fields = take_until(&text, ' ');
	const struct verb_row *row = find_verb(take_until(&fields, ','));
	while (row && reader_left(&fields) > 0)
		if (!take_field(datagram, take_until(&fields, ','), line))
			return VERB_MALFORMED;

	text = trimmed(text);
	if (!row || (row->needs_text && reader_left(&text) == 0) ||
	    (row->needs_id && !*datagram->id) || (row->needs_value && !line->has_value))
		return VERB_MALFORMED;

	if (row->verb == VERB_THREAD)
		return parse_tid(text, &datagram->tid) ? VERB_THREAD : VERB_MALFORMED;
	if (row->verb == VERB_PROVIDER) {
		copy_text(datagram->provider, sizeof(datagram->provider), text);
		copy_text(datagram->version, sizeof(datagram->version), line->version);
	}
	copy_text(datagram->name, sizeof(datagram->name), text);
	return row->verb;
}

void span_datagram_init(struct span_datagram *datagram, const void *bytes, size_t size,
			struct span_clock clock)
{
	*datagram = (struct span_datagram){
		.lines = reader_over(bytes, size),
		.clock = clock,
		.provider = SPAN_NO_PROVIDER,
	};
}

bool span_datagram_next(struct span_datagram *datagram, struct span_message *ret)
{
	while (reader_left(&datagram->lines) > 0) {
		struct reader text = trimmed(take_until(&datagram->lines, '\n'));
		if (reader_left(&text) == 0)
			continue;

		*datagram->name = *datagram->id = '\0';
		struct line line = {
			.message = { .ts_ns = datagram->clock.sent_ns,
				     .tid = datagram->tid,
				     .name = datagram->name,
				     .id = datagram->id,
				     .provider = datagram->provider,
				     .version = datagram->version },
			.version = reader_over(NULL, 0),
		};
		int verb = take_line(datagram, text, &line);
		if (verb <= VERB_MALFORMED) {
			*ret = line.message;
			ret->verb = (enum span_verb)verb;
			return true;
		}
	}
	return false;
}

size_t span_datagram_count(const void *bytes, size_t size)
{
	size_t n = 0;
	for (struct reader lines = reader_over(bytes, size); reader_left(&lines) > 0;) {
		struct reader line = trimmed(take_until(&lines, '\n'));
		/* No verb but `provider` and `thread` starts with these. */
		n += reader_left(&line) > 0 && *line.at != 'p' && *line.at != 't';
	}
	return n;
}
