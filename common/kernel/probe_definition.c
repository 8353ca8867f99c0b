#include "common/kernel/probe_definition.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/base/text.h"

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define RETURN_SUFFIX "_return"

static int check_characters(const char *text, struct error *err)
{
	for (const char *at = text; *at; at++)
		if ((unsigned char)*at < ' ' || *at == 0x7f)
			return error_say(err, -EINVAL, "it holds a control character");
	return 0;
}

/* Copies NAME if the text starts with NAME=, and moves past it. */
static int take_name(char **text, struct probe_definition *probe, struct error *err)
{
	size_t length = strcspn(*text, "=:/ ");
	if ((*text)[length] != '=')
		return 0;
	if (length == 0 || length > PROBE_NAME_MAX || strspn(*text, WORD_CHARACTERS) != length ||
	    isdigit((unsigned char)**text))
		return error_say(err, -EINVAL,
				 "a name is 1 to %d letters, digits and '_', with no digit first",
				 PROBE_NAME_MAX);
	memcpy(probe->name, *text, length);
	*text += length + 1;
	return 0;
}

static int set_arguments(const char *text, struct probe_definition *probe, struct error *err)
{
	if (strlen(text) >= sizeof(probe->arguments))
		return error_say(err, -E2BIG, "its arguments are longer than %d bytes",
				 PROBE_ARGUMENTS_MAX_BYTES - 1);
	/* The kernel would take '#' as the start of a comment. */
	if (text[strspn(text, WORD_CHARACTERS " %$@+-*()[]<>:=.,/\\\"")])
		return error_say(err, -EINVAL, "its arguments hold a character that none may hold");
	text_copy(probe->arguments, sizeof(probe->arguments), text);
	return 0;
}

static bool parse_offset(const char *text, uint64_t *ret)
{
	const char *hex = text_after(text, "0x");
	if (!hex)
		return text_to_uint(text, UINT64_MAX, ret);
	size_t n_digits = strspn(hex, "0123456789abcdefABCDEF");
	*ret = strtoull(hex, NULL, 16);
	return n_digits >= 1 && n_digits <= 16 && !hex[n_digits];
}

/* SYMBOL, SYMBOL+OFFSET or 0xOFFSET. */
static bool parse_place(enum probe_kind kind, char *text, struct probe_definition *probe)
{
	if (text_after(text, "0x"))
		return parse_offset(text, &probe->offset);

	const char *symbol = strsep(&text, "+");
	const char *allowed = kind == PROBE_KERNEL ? WORD_CHARACTERS ".:" : WORD_CHARACTERS ".$";
	if (!*symbol || isdigit((unsigned char)*symbol) || strlen(symbol) > PROBE_SYMBOL_MAX ||
	    symbol[strspn(symbol, allowed)])
		return false;
	text_copy(probe->symbol, sizeof(probe->symbol), symbol);
	return !text || parse_offset(text, &probe->offset);
}

static int parse_target(enum probe_kind kind, char *target, struct probe_definition *probe,
			struct error *err)
{
	probe->is_return = text_ends_with(target, "%return");
	if (probe->is_return)
		*strrchr(target, '%') = 0;

	if (kind == PROBE_KERNEL) {
		if (!parse_place(kind, target, probe))
			return error_say(err, -EINVAL,
					 "expected [NAME=]SYMBOL[+OFFSET][%%return] [ARGS...]");
		return 0;
	}

	char *colon = strrchr(target, ':');
	if (!colon || colon == target || colon - target >= PATH_MAX ||
	    !parse_place(kind, colon + 1, probe))
		return error_say(err, -EINVAL,
				 "expected [NAME=]PATH:SYMBOL[%%return] [ARGS...], or "
				 "PATH:0xOFFSET in place of PATH:SYMBOL");
	memcpy(probe->path, target, (size_t)(colon - target));
	return 0;
}

static void make_name(struct probe_definition *probe)
{
	char *name = probe->name;
	size_t room = sizeof(probe->name) - strlen(RETURN_SUFFIX);
	const char *symbol = strrchr(probe->symbol, ':');
	symbol = symbol ? symbol + 1 : probe->symbol;

	if (*symbol && probe->offset == 0)
		snprintf(name, room, "%s", symbol);
	else
		snprintf(name, room, "%s_0x%" PRIx64, *symbol ? symbol : "at", probe->offset);

	size_t length = 0;
	for (; name[length]; length++)
		if (!strchr(WORD_CHARACTERS, name[length]))
			name[length] = '_';
	if (probe->is_return)
		text_copy(name + length, sizeof(probe->name) - length, RETURN_SUFFIX);
}

static int parse(enum probe_kind kind, char *text, struct probe_definition *probe,
		 struct error *err)
{
	int r = check_characters(text, err);
	if (r < 0)
		return r;
	text = text_trim(text);
	r = take_name(&text, probe, err);
	if (r < 0)
		return r;

	/* A path may hold spaces, so a uprobe's target ends only after its first colon. */
	char *end = kind == PROBE_USER ? strchrnul(text, ':') : text;
	strsep(&end, " ");
	r = set_arguments(end ? text_trim(end) : "", probe, err);
	if (r < 0)
		return r;
	r = parse_target(kind, text, probe, err);
	if (r >= 0 && !probe->name[0])
		make_name(probe);
	return r;
}

int probe_definition_parse(enum probe_kind kind, const char *text, struct probe_definition *ret,
			   struct error *err)
{
	_cleanup_free_ char *copy = strdup(text);
	if (!copy)
		return error_no_memory(err);

	struct probe_definition probe = { 0 };
	int r = parse(kind, copy, &probe, err);
	if (r < 0) {
		char shown[200];
		return error_prefix(err, r, "--%s '%s'", kind == PROBE_KERNEL ? "kprobe" : "uprobe",
				    text_escape_into(shown, sizeof(shown), text, strlen(text)));
	}
	*ret = probe;
	return 0;
}
