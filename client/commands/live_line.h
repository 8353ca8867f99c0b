/* One line of progress on stderr that redraws itself, if stderr is a terminal. */
#pragma once

#include "common/base/macros.h"

struct live_line {
	bool enabled, shown;
	bool beside_program; /* keep to the right edge, out of the way of a COMMAND's output */
};

struct live_line live_line_new(bool beside_program);
void live_line_show(struct live_line *line, const char *format, ...) _printf_(2, 3);
/* Call it before printing anything else. */
void live_line_clear(struct live_line *line);
