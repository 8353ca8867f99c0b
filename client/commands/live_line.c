#include "client/commands/live_line.h"

#include <stdarg.h>
#include <sys/ioctl.h>

#include "common/base/text.h"

#define ERASE_REST "\033[K"
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"

struct live_line live_line_new(bool beside_program)
{
	return (struct live_line){ .enabled = isatty(STDERR_FILENO),
				   .beside_program = beside_program };
}

static int terminal_columns(void)
{
	struct winsize size;
	return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

void live_line_show(struct live_line *line, const char *format, ...)
{
	pid_t foreground = line->enabled ? tcgetpgrp(STDERR_FILENO) : 0;
	if (!line->enabled || (foreground > 0 && foreground != getpgrp()))
		return;

	char text[160];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	int columns = terminal_columns(), length = MIN((int)strlen(text), columns - 1);
	if (line->beside_program)
		fprintf(stderr, SAVE_CURSOR ERASE_REST "\033[%dG%.*s" RESTORE_CURSOR,
			columns - length, length, text);
	else
		fprintf(stderr, "\r%.*s" ERASE_REST, length, text);
	line->shown = true;
}

void live_line_clear(struct live_line *line)
{
	if (line->shown)
		fputs(line->beside_program ? ERASE_REST : "\r" ERASE_REST, stderr);
	line->shown = false;
}
