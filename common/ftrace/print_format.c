#include "common/ftrace/print_format.h"

#include <ctype.h>

#include "common/base/text.h"

/* What follows the string or character literal at `at`. */
static const char *skip_literal(const char *at)
{
	char quote = *at++;
	while (*at && *at != quote)
		at += at[0] == '\\' && at[1] ? 2 : 1;
	return *at ? at + 1 : at;
}

/* The comma that ends the argument at `at`, or the end of the text. */
static const char *skip_argument(const char *at)
{
	for (int depth = 0; *at && (*at != ',' || depth > 0);) {
		depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
		at = *at == '"' || *at == '\'' ? skip_literal(at) : at + 1;
	}
	return at;
}

/* What follows the field's name, if `at` is a use of its content; otherwise NULL. */
static const char *after_use(const char *at, const char *field)
{
	static const char *const prefixes[] = {
		"REC->",
		"__get_dynamic_array(",
		"__get_rel_dynamic_array(",
	};

	at += strspn(at, " ");
	array_foreach(prefix, prefixes) {
		const char *name = text_after(at, *prefix);
		const char *rest = name ? text_after(name, field) : NULL;
		if (rest && !isalnum((unsigned char)*rest) && *rest != '_')
			return rest;
	}
	return NULL;
}

static bool is_dumped(const char *print_fmt, const char *field)
{
	static const char *const dumpers[] = { "__print_hex(", "__print_hex_str(",
					       "__print_array(" };

	array_foreach(dumper, dumpers)
		for (const char *at = print_fmt; (at = strstr(at, *dumper)); at++)
			if (after_use(at + strlen(*dumper), field))
				return true;
	return false;
}

bool print_format_shows_bytes(const char *print_fmt, const char *field)
{
	if (*print_fmt != '"')
		return false;
	if (is_dumped(print_fmt, field))
		return true;

	const char *end = skip_literal(print_fmt);
	const char *argument = skip_argument(print_fmt);
	for (const char *at = print_fmt; at < end && *argument; at++) {
		if (*at != '%' || *++at == '%')
			continue;

		for (; *at && strchr("-+ #.*0123456789hlLzjt", *at); at++)
			if (*at == '*' && *argument)
				argument = skip_argument(argument + 1);
		if (!*argument)
			break;

		const char *rest = after_use(argument + 1, field);
		if (rest && (*at == 'p' || (*rest == '[' && *at != 's')))
			return true;
		argument = skip_argument(argument + 1);
	}
	return false;
}
