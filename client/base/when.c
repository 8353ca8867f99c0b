#include "client/base/when.h"

#include <ctype.h>
#include <time.h>

#include "common/base/quantity.h"
#include "common/base/text.h"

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

static bool parse_realtime(const char *at, uint64_t *ret_ns)
{
	struct tm tm = { .tm_isdst = -1 };
	uint64_t fraction_ns = 0;
	if (!take_date(&at, &tm) || !take_char(&at, "Tt ") || !take_clock(&at, &tm, &fraction_ns))
		return false;

	at += strspn(at, " ");
	int sign = *at == '-' ? -1 : 1, hours = 0, minutes = 0;
	bool has_zone = *at;
	if (take_char(&at, "+-")) {
		if (!take_number(&at, 23, &hours) ||
		    (take_char(&at, ":") && !take_number(&at, 59, &minutes)))
			return false;
	} else {
		take_char(&at, "Zz");
	}

	time_t seconds =
		has_zone ? timegm(&tm) - sign * (hours * 3600 + minutes * 60) : mktime(&tm);
	*ret_ns = (uint64_t)seconds * NS_PER_S + fraction_ns;
	return !*at && seconds >= 0;
}

int when_parse(const char *text, struct when *ret, struct error *err)
{
	if (*text == '+' || *text == '-') {
		ret->kind = *text == '+' ? WHEN_AFTER_START : WHEN_BEFORE_END;
		return quantity_parse_time(text + 1, &ret->ns, err);
	}

	const char *at = text;
	struct tm tm = { 0 };
	uint64_t ns = 0;
	if (take_clock(&at, &tm, &ns) && !*at) {
		ns += (uint64_t)(tm.tm_hour * 3600 + tm.tm_min * 60 + tm.tm_sec) * NS_PER_S;
		*ret = (struct when){ WHEN_TIME_OF_DAY, ns };
	} else if (parse_realtime(text, &ns)) {
		*ret = (struct when){ WHEN_REALTIME, ns };
	} else {
		return error_say(err, -EINVAL,
				 "'%s' is not a moment; write +1.5s (after the start), -10min "
				 "(before the end), 03:02:10 or 2030-01-31T03:02:10Z",
				 text);
	}
	return 0;
}

uint64_t when_time_of_day(uint64_t since_midnight_ns, uint64_t latest_realtime_ns)
{
	time_t latest = (time_t)(latest_realtime_ns / NS_PER_S);
	int seconds = (int)(since_midnight_ns / NS_PER_S);
	for (int days_back = 0;; days_back++) {
		struct tm tm;
		localtime_r(&latest, &tm);
		tm.tm_mday -= days_back;
		tm.tm_hour = seconds / 3600;
		tm.tm_min = seconds / 60 % 60;
		tm.tm_sec = seconds % 60;
		tm.tm_isdst = -1;

		time_t moment = mktime(&tm);
		uint64_t ns = (uint64_t)MAX(moment, 0) * NS_PER_S + since_midnight_ns % NS_PER_S;
		if (ns <= latest_realtime_ns || days_back > 0)
			return ns;
	}
}

int when_parse_wall(const char *text, uint64_t now_ns, uint64_t latest_ns, uint64_t *ret_ns,
		    struct error *err)
{
	struct when when;
	int r = when_parse(text, &when, err);
	if (r < 0)
		return r;
	if (when.kind == WHEN_AFTER_START)
		return error_say(
			err, -EINVAL,
			"'%s' counts from the start of one trace; here, write -10min (ago), "
			"03:02:10 or 2030-01-31T03:02:10Z",
			text);
	*ret_ns = when.kind == WHEN_BEFORE_END	  ? now_ns - MIN(now_ns, when.ns)
		  : when.kind == WHEN_TIME_OF_DAY ? when_time_of_day(when.ns, latest_ns)
						  : when.ns;
	return 0;
}

uint64_t when_width_ns(const char *text)
{
	const char *at = strchr(text, ':');
	if (!at || strpbrk(text, ".,"))
		return NS_PER_US;
	return at[1 + strspn(at + 1, "0123456789")] == ':' ? NS_PER_S : 60 * NS_PER_S;
}

struct moment_text format_moment(uint64_t realtime_ns)
{
	time_t seconds = (time_t)(realtime_ns / NS_PER_S);
	struct tm local = { 0 };
	localtime_r(&seconds, &local);
	struct moment_text moment;
	strftime(moment.text, sizeof(moment.text), "%F %T", &local);
	return moment;
}
