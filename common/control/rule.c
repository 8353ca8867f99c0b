#include "common/control/rule.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"

/* Below this, a busy machine's every context switch would be a firing. */
#define WAIT_MIN_NS NS_PER_MS
/* Rows begin at half of this, and shorter sleeps than that are only sampled. */
#define STALL_MIN_NS (200 * NS_PER_MS)

/* Cuts `text` at the first `mark`, and returns what follows, or NULL if there is no mark. */
static char *cut_at(char *text, char mark)
{
	char *found = strchr(text, mark);
	if (!found)
		return NULL;
	*found = '\0';
	return found + 1;
}

static int parse_scope(char *text, struct rule *rule, struct error *err)
{
	if (!text)
		return 0;
	text = text_trim(text);
	static const char *const kinds[] = { SCOPE_CONTAINER, SCOPE_POD };
	array_foreach(kind, kinds)
		if (strncasecmp(text, *kind, strlen(*kind)) == 0)
			return cgroup_scope_clean_name(*kind, text_trim(text + strlen(*kind)),
						       rule->scope, sizeof(rule->scope), err);
	if (text[0] == '/')
		return cgroup_scope_clean_path(text, rule->scope, sizeof(rule->scope), err);
	return cgroup_scope_clean_unit(text, rule->scope, sizeof(rule->scope), err);
}

static int parse_wait(char *text, struct rule *rule, struct error *err)
{
	char *scope = cut_at(text, ':');
	int r = quantity_parse_time(text_trim(text), &rule->threshold_ns, err);
	if (r < 0)
		return r;
	uint64_t min_ns = rule->kind == RULE_STALL ? STALL_MIN_NS : WAIT_MIN_NS;
	if (rule->threshold_ns < min_ns)
		return error_say(err, -ERANGE, "the time must be at least %s",
				 format_time(min_ns).text);
	return parse_scope(scope, rule, err);
}

static int parse_psi(char *text, struct rule *rule, struct error *err)
{
	char *share = cut_at(text, ':');
	text = text_trim(text);
	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	if (!text_equal(text, "cpu") && !text_equal(text, "io") && !text_equal(text, "memory"))
		return error_say(err, -EINVAL, "the resource must be cpu, io or memory");
	if (!share)
		return error_say(err, -EINVAL, "the percentage is missing");
	text_copy(rule->subject, sizeof(rule->subject), text);

	char *scope = cut_at(share, ':');
	share = text_trim(share);
	char *end = NULL;
	rule->percent = strtod(share, &end);
	if (end != share + strspn(share, "0123456789.") || !text_equal(text_trim(end), "%") ||
	    rule->percent < 0.1 || rule->percent >= 100)
		return error_say(err, -EINVAL, "the percentage must be from 0.1%% to below 100%%");
	int r = parse_scope(scope, rule, err);
	if (r >= 0 && cgroup_scope_is_named(rule->scope) && strpbrk(rule->scope, "*?["))
		return error_say(err, -EINVAL,
				 "pressure is that of one cgroup, so it takes no glob");
	return r;
}

static size_t identifier_length(const char *text)
{
	size_t n = 0;
	while (isalnum((unsigned char)text[n]) || text[n] == '_' || text[n] == '-')
		n++;
	return n;
}

static int parse_event(char *text, struct rule *rule, struct error *err)
{
	size_t group = identifier_length(text);
	bool separated = text[group] == '/' || text[group] == ':';
	size_t name = separated ? identifier_length(text + group + 1) : 0;
	char *rest = text + group + separated + name;
	if (group == 0 || name == 0 || (*rest && !isspace((unsigned char)*rest)))
		return error_say(err, -EINVAL, "name one event, as GROUP/NAME without wildcards");
	snprintf(rule->subject, sizeof(rule->subject), "%.*s/%.*s", (int)group, text, (int)name,
		 text + group + 1);

	rest = text_trim(rest);
	if (!*rest)
		return 0;
	if (identifier_length(rest) != 2 || strncasecmp(rest, "if", 2) != 0 || !rest[2])
		return error_say(err, -EINVAL, "only 'if FILTER' may follow the event");
	text_copy(rule->filter, sizeof(rule->filter), text_trim(rest + 2));
	return 0;
}

static int parse_unit_failed(char *text, struct rule *rule, struct error *err)
{
	if (!strpbrk(text, "*?["))
		return cgroup_scope_clean_unit(text, rule->subject, sizeof(rule->subject), err);
	text_copy(rule->subject, sizeof(rule->subject), text);
	return 0;
}

static int parse_span(char *text, struct rule *rule, struct error *err)
{
	char *time = strrchr(text, ':'); /* the name may hold colons */
	if (!time || time == text)
		return error_say(err, -EINVAL, "a span's name and a time are needed");
	*time++ = '\0';
	text_copy(rule->subject, sizeof(rule->subject), text_trim(text));
	return quantity_parse_time(text_trim(time), &rule->threshold_ns, err);
}

static const struct syntax {
	const char *word;
	enum rule_kind kind;
	int (*parse)(char *text, struct rule *rule, struct error *err);
	const char *example;
} syntaxes[] = {
	{ "stall", RULE_STALL, parse_wait,
	  "stall:1s, stall:1s:nginx.service or stall:1s:pod=shop/web-*" },
	{ "runq", RULE_RUNQ, parse_wait, "runq:50ms or runq:50ms:nginx.service" },
	{ "blocked", RULE_BLOCKED, parse_wait, "blocked:2s or blocked:2s:/system.slice" },
	{ "psi", RULE_PSI, parse_psi, "psi:cpu:20%" },
	{ "event", RULE_EVENT, parse_event, "event:block/block_rq_complete if error != 0" },
	{ "unit-failed", RULE_UNIT_FAILED, parse_unit_failed, "unit-failed:nginx.service" },
	{ "span", RULE_SPAN, parse_span, "span:request:200ms" },
};

int rule_parse(const char *text, struct rule *ret, struct error *err)
{
	size_t length = strlen(text);
	if (length >= RULE_TEXT_BYTES)
		return error_say(err, -E2BIG, "a trigger rule has %zu bytes, and the limit is %d",
				 length, RULE_TEXT_BYTES - 1);
	if (!text_is_utf8(text, length))
		return error_say(err, -EINVAL, "a trigger rule is not UTF-8");

	char copy[RULE_TEXT_BYTES];
	text_copy(copy, sizeof(copy), text);
	char *word = text_trim(copy);
	struct rule rule = { 0 };
	text_copy(rule.text, sizeof(rule.text), word);
	char *rest = cut_at(word, ':');
	word = text_trim(word);

	array_foreach(syntax, syntaxes) {
		if (strcasecmp(word, syntax->word) != 0)
			continue;
		rule.kind = syntax->kind;
		int r = rest ? syntax->parse(text_trim(rest), &rule, err)
			     : error_say(err, -EINVAL, "it is incomplete");
		if (r < 0) {
			error_prepend(err, "trigger rule '%s'", rule.text);
			return error_cure(err, r, "for example, %s", syntax->example);
		}
		*ret = rule;
		return 0;
	}
	return error_say(err, -EINVAL,
			 "trigger rule '%s' is of no known kind; start it with stall:, runq:, "
			 "blocked:, psi:, event:, unit-failed: or span:",
			 rule.text);
}
