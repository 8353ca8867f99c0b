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

#define ERROR_DESCRIBED(err, code, ...) \
	({ \
		int code_ = error_code(code); \
		error_describe(err, code_, __VA_ARGS__); \
		code_; \
	})

#define ERROR_EDITED(code, edit) \
	({ \
		int edited_code_ = error_code(code); \
		edit; \
		edited_code_; \
	})

/* Each of these yields `code`, which for the last two may be a call of the first two. */

/* "opening x: No such file or directory" */
#define error_set(err, code, ...) ERROR_DESCRIBED(err, code, true, __VA_ARGS__)
/* A whole sentence, without the errno's text. */
#define error_say(err, code, ...) ERROR_DESCRIBED(err, code, false, __VA_ARGS__)
/* "context: what was there" */
#define error_prefix(err, code, ...) ERROR_EDITED(code, error_prepend(err, __VA_ARGS__))
/* "what was there; the cure" */
#define error_cure(err, code, ...) ERROR_EDITED(code, error_append(err, __VA_ARGS__))

#define error_no_memory(err) error_say(err, -ENOMEM, "out of memory")
