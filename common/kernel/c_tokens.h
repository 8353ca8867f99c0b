/* The tokens of `print fmt`, which is C as the preprocessor left it. */
#pragma once

#include "common/base/buffer.h"

enum c_token_kind {
	C_END,
	C_NAME,
	C_NUMBER,
	C_STRING, /* with its quotes */
	C_CHARACTER, /* likewise */
	C_SYMBOL, /* an operator, a bracket or a stray byte */
};

/* A cursor, standing on one token of a text that it does not own. */
struct c_tokens {
	enum c_token_kind kind;
	const char *text;
	size_t size;
	const char *end;
};

struct c_tokens c_tokens_over(const char *text, size_t size);
void c_tokens_next(struct c_tokens *tokens);
bool c_tokens_is(const struct c_tokens *tokens, const char *text);
/* Moves on if the token is `text`. */
bool c_tokens_take(struct c_tokens *tokens, const char *text);

/* Appends the value of a character, or of a run of strings up to a NUL, and moves past it. */
void c_tokens_take_literal(struct c_tokens *tokens, struct buffer *out);

/* Gives the tokens before the next comma outside brackets, and moves past that comma. */
struct c_tokens c_tokens_take_argument(struct c_tokens *tokens);
