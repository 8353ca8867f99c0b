#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *separator, const char *text)
{
	size_t used = strlen(err->text);
	if (snprintf(err->text + used, sizeof(err->text) - used, "%s%s", separator, text) < 0)
		err->text[used] = '\0';
}

void error_describe(struct error *err, int code, bool with_errno, const char *format, ...)
{
	if (!err)
		return;

	/* Formatted aside, since an argument may be err->text itself. */
	struct error result = { .code = code };
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);

	if (with_errno) {
		char scratch[128];
		append(&result, ": ", strerror_r(-code, scratch, sizeof(scratch)));
	}
	*err = result;
}

void error_prepend(struct error *err, const char *format, ...)
{
	if (!err)
		return;

	struct error result = { .code = err->code };
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(result.text, sizeof(result.text), format, arguments);
	va_end(arguments);

	append(&result, ": ", err->text);
	*err = result;
}

void error_append(struct error *err, const char *format, ...)
{
	if (!err)
		return;

	char cure[sizeof(err->text)];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(cure, sizeof(cure), format, arguments);
	va_end(arguments);

	append(err, "; ", cure);
}
