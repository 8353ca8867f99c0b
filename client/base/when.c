#include "client/base/when.h"

#include <ctype.h>
#include <time.h>

#include "common/base/quantity.h"
#include "common/base/search.h"
#include "common/base/text.h"

#define DAY_S (24 * 3600)

static bool take_char(const char **at, const char *choices)
{
	bool found = **at && strchr(choices, **at);
	*at += found;
	return found;
}

static bool take_number(const char **at, int max, int *ret)
{
	if (!isdigit((unsigned char)**at))
		return false;
	for (*ret = 0; isdigit((unsigned char)**at) && *ret <= max; ++*at)
		*ret = *ret * 10 + (**at - '0');
	return *ret <= max;
}

/* HH:MM[:SS[.fraction]] */
static bool take_clock(const char **at, struct tm *tm, uint64_t *fraction_ns)
{
	if (!take_number(at, 23, &tm->tm_hour) || !take_char(at, ":") ||
	    !take_number(at, 59, &tm->tm_min))
		return false;
	if (!take_char(at, ":"))
		return true;
	if (!take_number(at, 60, &tm->tm_sec))
		return false;
	if (take_char(at, ".,"))
		for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char)**at); unit /= 10, ++*at)
			*fraction_ns += unit * (uint64_t)(**at - '0');
	return true;
}

static bool take_date(const char **at, struct tm *tm)
{
	if (!take_number(at, 2500, &tm->tm_year) || !take_char(at, "-") ||
	    !take_number(at, 12, &tm->tm_mon) || !take_char(at, "-") ||
	    !take_number(at, 31, &tm->tm_mday))
		return false;
	tm->tm_year -= 1900;
	tm->tm_mon--;

	struct tm normal = *tm;
	return tm->tm_mon >= 0 && timegm(&normal) >= 0 && normal.tm_mday == tm->tm_mday;
}

static long zone_offset_at(time_t moment)
{
	struct tm local = { 0 };
	localtime_r(&moment, &local);
	return local.tm_gmtoff;
}

/* mktime() gives either of a time that came twice, by what it was last asked. */
static struct when_instants local_instants(time_t local, uint64_t fraction_ns)
{
	const long offsets[] = { zone_offset_at(local - DAY_S), zone_offset_at(local + DAY_S) };
	struct when_instants instants = { 0 };
	for (size_t i = 0; i < (offsets[0] == offsets[1] ? 1 : 2); i++)
		if (zone_offset_at(local - offsets[i]) == offsets[i])
			instants.items[instants.n_items++] =
				(uint64_t)MAX(local - offsets[i], 0) * NS_PER_S + fraction_ns;
	if (instants.n_items > 0)
		return instants;

	time_t first = local - offsets[1];
	size_t n_before = count_leading(i, (size_t)labs(offsets[1] - offsets[0]),
					zone_offset_at(first + (time_t)i) == offsets[0]);
	return (struct when_instants){ { (uint64_t)MAX(first + (time_t)n_before, 0) * NS_PER_S },
				       .n_items = 1,
				       .is_skipped = true };
}

struct when_instants when_instants(const struct when *when, uint64_t near_realtime_ns, int n_days)
{
	if (when->kind == WHEN_REALTIME && !when->local_ns)
		return (struct when_instants){ { when->ns }, .n_items = 1 };
	if (when->kind == WHEN_REALTIME)
		return local_instants((time_t)(when->local_ns / NS_PER_S),
				      when->local_ns % NS_PER_S);

	time_t near = (time_t)(near_realtime_ns / NS_PER_S);
	time_t day = (near + zone_offset_at(near)) / DAY_S + n_days;
	return local_instants(day * DAY_S + (time_t)(when->ns / NS_PER_S), when->ns % NS_PER_S);
}

/* Z, +05:30, +0530 or +05 */
static bool take_zone(const char **at, int *ret_seconds)
{
	int sign = **at == '-' ? -1 : 1, hours = 0, minutes = 0;
	if (!take_char(at, "+-"))
		return take_char(at, "Zz");
	bool is_packed = strspn(*at, "0123456789") == 4;
	if (!take_number(at, is_packed ? 2359 : 23, &hours) ||
	    (!is_packed && take_char(at, ":") && !take_number(at, 59, &minutes)))
		return false;
	if (is_packed) {
		minutes = hours % 100;
		hours /= 100;
	}
	*ret_seconds = sign * (hours * 3600 + minutes * 60);
	return minutes < 60;
}

static bool parse_realtime(const char *at, struct when *ret)
{
	struct tm tm = { 0 };
	uint64_t fraction_ns = 0;
	if (!take_date(&at, &tm) || !take_char(&at, "Tt ") || !take_clock(&at, &tm, &fraction_ns))
		return false;

	at += strspn(at, " ");
	int zone_seconds = 0;
	bool has_zone = *at;
	if (has_zone && !take_zone(&at, &zone_seconds))
		return false;
	time_t seconds = timegm(&tm) - zone_seconds;
	ret->kind = WHEN_REALTIME;
	ret->ns = (uint64_t)seconds * NS_PER_S + fraction_ns;
	if (!has_zone) {
		struct when_instants instants = local_instants(seconds, fraction_ns);
		ret->local_ns = ret->ns;
		ret->ns = instants.items[instants.n_items - 1];
	}
	return !*at && seconds >= 0;
}

int when_parse(const char *text, struct when *ret, struct error *err)
{
	*ret = (struct when){ .width_ns = when_width_ns(text) };
	if (*text == '+' || *text == '-') {
		ret->kind = *text == '+' ? WHEN_AFTER_START : WHEN_BEFORE_END;
		return quantity_parse_time(text + 1, &ret->ns, err);
	}

	const char *at = text;
	struct tm tm = { 0 };
	uint64_t ns = 0;
	if (take_clock(&at, &tm, &ns) && !*at) {
		ns += (uint64_t)(tm.tm_hour * 3600 + tm.tm_min * 60 + tm.tm_sec) * NS_PER_S;
		ret->kind = WHEN_TIME_OF_DAY;
		ret->ns = ns;
	} else if (!parse_realtime(text, ret)) {
		return error_say(err, -EINVAL,
				 "'%s' is not a moment; write +1.5s (after the start), -10min "
				 "(before the end), 03:02:10 or 2030-01-31T03:02:10Z",
				 text);
	}
	return 0;
}

uint64_t when_width_ns(const char *text)
{
	const char *at = strchr(text, ':');
	if (!at || strpbrk(text, ".,"))
		return NS_PER_US;
	return at[1 + strspn(at + 1, "0123456789")] == ':' ? NS_PER_S : 60 * NS_PER_S;
}

struct wall_text format_rfc3339(uint64_t realtime_ns)
{
	time_t seconds = (time_t)(realtime_ns / NS_PER_S);
	struct tm local = { 0 };
	localtime_r(&seconds, &local);
	long zone_min = labs(local.tm_gmtoff) / 60;

	struct wall_text wall;
	size_t at = strftime(wall.text, sizeof(wall.text), "%Y-%m-%dT%H:%M:%S", &local);
	snprintf(wall.text + at, sizeof(wall.text) - at, ".%06u%c%02ld:%02ld",
		 (unsigned)(realtime_ns % NS_PER_S / NS_PER_US), local.tm_gmtoff < 0 ? '-' : '+',
		 zone_min / 60, zone_min % 60);
	return wall;
}

struct moment_text format_moment(uint64_t realtime_ns)
{
	time_t seconds = (time_t)(realtime_ns / NS_PER_S);
	struct tm local = { 0 };
	localtime_r(&seconds, &local);
	struct moment_text moment;
	if (when_is_since_boot(realtime_ns))
		snprintf(moment.text, sizeof(moment.text), "boot + %.3f s",
			 (double)realtime_ns / NS_PER_S);
	else
		strftime(moment.text, sizeof(moment.text), "%F %T", &local);
	return moment;
}
