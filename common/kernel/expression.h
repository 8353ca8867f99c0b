/* Compiles one argument of `print fmt`, a C expression, into the code of a name program. */
#pragma once

#include "common/kernel/c_tokens.h"
#include "common/kernel/kernel_names.h"
#include "common/kernel/name_program.h"

#define EXPRESSION_NESTING_MAX 128

/*
 * Appends code that puts the argument's text. False, with nothing appended, unless it gives text
 * and consists of what a name program can do. A lack of memory shows in `code`.
 */
bool expression_compile(struct c_tokens argument, const struct format *format,
			struct kernel_names *kernel, struct buffer *code);

/* Whether the token is __print_symbolic, __print_flags or one of their _u64 forms. */
bool expression_at_table(const struct c_tokens *tokens);

/* Moves past the next `REC->name`, and gives that field; NULL at the end or for an unknown name. */
const struct format_field *expression_next_field(struct c_tokens *tokens,
						 const struct format *format);

/* The field that the table at `tokens` looks up, or NULL if it is a constant. */
const struct format_field *expression_table_field(struct c_tokens tokens,
						  const struct format *format);

/* Appends a table's instruction, given its NUMBER and STRING pairs. */
void expression_put_table(struct buffer *code, enum name_op op, const char *field,
			  const char *delimiter, const struct buffer *pairs);
