/* printk's format strings, and the arguments that trace_printk() packs into a bprint record. */
#pragma once

#include "common/base/buffer.h"
#include "common/kernel/kallsyms.h"

#define CONVERSION_ABSENT (-1)
#define CONVERSION_STAR (-2) /* given by an argument */

/* One %... of a format. */
struct conversion {
	const char *start, *end;
	bool left, zero, alternate;
	char sign; /* '+', ' ' or 0 */
	int width, precision;
	char length; /* 'H' for hh, 'h', 'l' for long, 'L' for long long, or 0 */
	char letter; /* '%' for %% */
	char extension; /* what follows %p, or 0 */
};

/* Finds the first conversion in `format`. */
bool conversion_next(const char *format, struct conversion *ret);
/* Whether it shows an address as a symbol. */
bool conversion_is_symbol(const struct conversion *conversion);

/* Appends what printk would make of `format` and a bprint record's packed arguments. */
void bprint_render(const char *format, const void *arguments, size_t size, unsigned long_bytes,
		   const struct kallsyms *symbols, struct buffer *out);
