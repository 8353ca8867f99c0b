#include "common/base/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define NS_PER_MIN (60 * NS_PER_S)
#define NS_PER_HOUR (60 * NS_PER_MIN)
#define NS_PER_DAY (24 * NS_PER_HOUR)
/* Leaves room to add a few such quantities to a timestamp. */
#define QUANTITY_MAX (UINT64_C(1) << 60)

struct unit {
	const char *names; /* separated by spaces; the first is for display */
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "B bytes", 1 },    { "KiB K KB", KIB },	 { "MiB M MB", MIB },
	{ "GiB G GB", GIB }, { "TiB T TB", 1024 * GIB }, { NULL, 0 },
};

static const struct unit time_units[] = {
	{ "ns nsec", 1 },
	{ "us usec \xc2\xb5s", NS_PER_US },
	{ "ms msec", NS_PER_MS },
	{ "s sec second seconds", NS_PER_S },
	{ "min mins minute minutes", NS_PER_MIN },
	{ "h hr hour hours", NS_PER_HOUR },
	{ "d day days", NS_PER_DAY },
	{ NULL, 0 },
};

static uint64_t find_factor(const struct unit *units, const char *word, size_t length)
{
	for (; units->names; units++) {
		for (const char *name = units->names; *name; name += strspn(name, " ")) {
			size_t name_length = strcspn(name, " ");
			if (name_length == length && strncasecmp(name, word, length) == 0)
				return units->factor;
			name += name_length;
		}
	}
	return 0;
}

/* Reads one number with its unit, and the spaces around them. */
static int parse_term(const char **cursor, const struct unit *units, uint64_t bare_factor,
		      uint64_t *ret)
{
	const char *at = *cursor + strspn(*cursor, " \t");
	if (!isdigit((unsigned char)at[*at == '.']))
		return -EINVAL;

	unsigned __int128 digits = 0, scale = 1;
	for (bool fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !fraction);
	     at++) {
		if (digits > QUANTITY_MAX || scale > QUANTITY_MAX)
			return -ERANGE;
		if (*at == '.') {
			fraction = true;
			continue;
		}
		digits = digits * 10 + (unsigned)(*at - '0');
		scale *= fraction ? 10 : 1;
	}

	at += strspn(at, " \t");
	size_t length = strcspn(at, "0123456789. \t");
	uint64_t factor = length ? find_factor(units, at, length) : bare_factor;
	if (length == 1 && tolower((unsigned char)*at) == 'm' && !factor)
		return -EDOM;
	if (!factor || (!length && *at))
		return -EINVAL;
	if (digits * factor / scale > QUANTITY_MAX)
		return -ERANGE;

	*ret = (uint64_t)(digits * factor / scale);
	*cursor = at + length + strspn(at + length, " \t");
	return 0;
}

int quantity_parse_size(const char *text, uint64_t *ret_bytes, struct error *err)
{
	const char *at = text;
	uint64_t bytes = 0;
	int r = parse_term(&at, size_units, 1, &bytes);
	if (r == -ERANGE)
		return error_say(err, r, "the size '%s' is too large", text);
	if (r < 0 || *at)
		return error_say(err, -EINVAL, "'%s' is not a size; write 512K, 64M or 1G", text);
	*ret_bytes = bytes;
	return 0;
}

int quantity_parse_time(const char *text, uint64_t *ret_ns, struct error *err)
{
	const char *at = text;
	uint64_t total_ns = 0;
	do {
		uint64_t ns = 0;
		int r = parse_term(&at, time_units, at == text ? NS_PER_S : 0, &ns);
		total_ns += ns;
		if (r == -EDOM)
			return error_say(err, -EINVAL, "'%s' is ambiguous; write 'min' or 'ms'",
					 text);
		if (r == -ERANGE || total_ns > QUANTITY_MAX)
			return error_say(err, -ERANGE, "the time '%s' is too long", text);
		if (r < 0)
			return error_say(err, r,
					 "'%s' is not a time; write 50ms, 1.5s, 5min, 2h or 7d",
					 text);
	} while (*at);
	*ret_ns = total_ns;
	return 0;
}

static struct quantity_text format_with(const struct unit *unit, uint64_t value)
{
	while (unit[1].names && value >= unit[1].factor)
		unit++;

	double scaled = (double)value / (double)unit->factor;
	int decimals = value % unit->factor == 0 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2;
	struct quantity_text result;
	snprintf(result.text, sizeof(result.text), "%.*f %.*s", decimals, scaled,
		 (int)strcspn(unit->names, " "), unit->names);
	return result;
}

struct quantity_text format_size(uint64_t bytes)
{
	return format_with(size_units, bytes);
}

struct quantity_text format_time(uint64_t ns)
{
	return format_with(time_units, ns);
}

struct quantity_text format_count(uint64_t n)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, n);

	struct quantity_text result = { 0 };
	for (int i = 0, used = 0; i < length; i++) {
		if (i > 0 && (length - i) % 3 == 0)
			result.text[used++] = ',';
		result.text[used++] = digits[i];
	}
	return result;
}
