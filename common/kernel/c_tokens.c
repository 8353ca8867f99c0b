#include "common/kernel/c_tokens.h"

#include <ctype.h>
#include <string.h>

static bool is_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

static size_t symbol_size(const char *at, const char *end)
{
	static const char pairs[][2] = { { '-', '>' }, { '<', '<' }, { '>', '>' },
					 { '<', '=' }, { '>', '=' }, { '=', '=' },
					 { '!', '=' }, { '&', '&' }, { '|', '|' } };
	array_foreach(pair, pairs)
		if (end - at >= 2 && at[0] == (*pair)[0] && at[1] == (*pair)[1])
			return 2;
	return 1;
}

/* 0 if the quote is never closed. */
static size_t quoted_size(const char *at, const char *end)
{
	for (size_t i = 1; i < (size_t)(end - at); i += at[i] == '\\' ? 2 : 1)
		if (at[i] == at[0])
			return i + 1;
	return 0;
}

void c_tokens_next(struct c_tokens *tokens)
{
	const char *at = tokens->text + tokens->size, *end = tokens->end;
	while (at < end && isspace((unsigned char)*at))
		at++;
	*tokens = (struct c_tokens){ .kind = C_END, .text = at, .end = end };
	if (at == end)
		return;

	if (is_word(*at)) {
		tokens->kind = isdigit((unsigned char)*at) ? C_NUMBER : C_NAME;
		while (at + tokens->size < end && is_word(at[tokens->size]))
			tokens->size++;
	} else if (*at == '"' || *at == '\'') {
		size_t size = quoted_size(at, end);
		tokens->kind = size == 0 ? C_SYMBOL : *at == '"' ? C_STRING : C_CHARACTER;
		tokens->size = size ?: (size_t)(end - at);
	} else {
		tokens->kind = C_SYMBOL;
		tokens->size = symbol_size(at, end);
	}
}

struct c_tokens c_tokens_over(const char *text, size_t size)
{
	struct c_tokens tokens = { .text = text, .end = text + size };
	c_tokens_next(&tokens);
	return tokens;
}

bool c_tokens_is(const struct c_tokens *tokens, const char *text)
{
	return tokens->size > 0 && tokens->text[0] == text[0] && tokens->size == strlen(text) &&
	       memcmp(tokens->text, text, tokens->size) == 0;
}

bool c_tokens_take(struct c_tokens *tokens, const char *text)
{
	if (!c_tokens_is(tokens, text))
		return false;
	c_tokens_next(tokens);
	return true;
}

static char unescape(char c)
{
	return c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : c == '0' ? 0 : c;
}

void c_tokens_take_literal(struct c_tokens *tokens, struct buffer *out)
{
	bool ended = false;
	do {
		for (size_t i = 1; i + 1 < tokens->size && !ended; i++) {
			char c = tokens->text[i];
			if (c == '\\')
				c = unescape(tokens->text[++i]);
			ended = c == 0;
			buffer_put(out, &c, ended ? 0 : 1);
		}
		c_tokens_next(tokens);
	} while (tokens->kind == C_STRING);
}

struct c_tokens c_tokens_take_argument(struct c_tokens *tokens)
{
	const char *start = tokens->text;

	for (long depth = 0; tokens->kind != C_END; c_tokens_next(tokens)) {
		if (tokens->kind != C_SYMBOL)
			continue;
		char c = tokens->text[0];
		if (c == ',' && depth <= 0)
			break;
		depth += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
	}

	struct c_tokens argument = c_tokens_over(start, (size_t)(tokens->text - start));
	c_tokens_next(tokens);
	return argument;
}
