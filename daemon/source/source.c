#include "daemon/source/source.h"

#include <stdarg.h>

#include "common/base/wire.h"

/* Field numbers of SessionStatus. */
enum {
	SESSION_NOTES = 14,
	SESSION_COUNTERS = 15,
};

void status_count(struct status_notes *notes, const char *name, uint64_t value)
{
	Tracedd__Counter counter = TRACEDD__COUNTER__INIT;
	counter.name = (char *)name;
	counter.value = value;
	wire_put_message(notes->out, SESSION_COUNTERS, &counter.base);
}

void status_note(struct status_notes *notes, const char *format, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	wire_put_string(notes->out, SESSION_NOTES, text);
}
