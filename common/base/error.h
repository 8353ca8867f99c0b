/*
 * A failure is a negative errno plus a sentence in the caller's struct error. Callers may add
 * context; only the top of a program logs it or sends it to a client. `err` may be NULL.
 */
#pragma once

#include <errno.h>

#include "common/base/macros.h"

struct error {
	int code;
	char text[1024];
};

void error_describe(struct error *err, int code, bool with_errno, const char *format, ...)
	_printf_(4, 5);
void error_prepend(struct error *err, const char *format, ...) _printf_(2, 3);
void error_append(struct error *err, const char *format, ...) _printf_(2, 3);

/* Always negative, so that a failure can never read as success. */
static inline int error_code(int code)
{
	return code < 0 ? code : -EIO;
}

#define ERROR_RETURNING(code, action) \
	({ \
		int code_ = error_code(code); \
		action; \
		code_; \
	})

/* Each of these yields `code`. */

/* "opening x: No such file or directory" */
#define error_set(err, code, ...) \
	ERROR_RETURNING(code, error_describe(err, code_, true, __VA_ARGS__))
/* A whole sentence, without the errno's text. */
#define error_say(err, code, ...) \
	ERROR_RETURNING(code, error_describe(err, code_, false, __VA_ARGS__))
/* "context: what was there" */
#define error_prefix(err, code, ...) ERROR_RETURNING(code, error_prepend(err, __VA_ARGS__))
/* "what was there; the cure" */
#define error_cure(err, code, ...) ERROR_RETURNING(code, error_append(err, __VA_ARGS__))
#define error_no_memory(err) error_say(err, -ENOMEM, "out of memory")
