#include "common/kernel/bprint.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/base/reader.h"
#include "common/base/text.h"

#define WIDTH_MAX 256

static int parse_width(const char **at)
{
	if (**at == '*') {
		(*at)++;
		return CONVERSION_STAR;
	}
	int width = CONVERSION_ABSENT;
	for (; isdigit((unsigned char)**at); (*at)++)
		width = MIN(MAX(width, 0) * 10 + (**at - '0'), WIDTH_MAX);
	return width;
}

static char parse_length(const char **at)
{
	char letter = **at;
	if (!letter || !strchr("hlLzZt", letter))
		return 0;
	(*at)++;
	if ((letter == 'h' || letter == 'l') && **at == letter) {
		(*at)++;
		return letter == 'h' ? 'H' : 'L';
	}
	return letter == 'h' || letter == 'L' ? letter : 'l';
}

bool conversion_next(const char *format, struct conversion *ret)
{
	struct conversion c = { .start = strchr(format, '%'), .precision = CONVERSION_ABSENT };
	if (!c.start)
		return false;

	const char *at = c.start + 1;
	for (; *at && strchr("-0#+ ", *at); at++) {
		c.left |= *at == '-';
		c.zero |= *at == '0';
		c.alternate |= *at == '#';
		if (*at == '+' || (*at == ' ' && !c.sign))
			c.sign = *at;
	}
	c.width = parse_width(&at);
	if (*at == '.') {
		at++;
		c.precision = parse_width(&at);
	}
	c.length = parse_length(&at);
	if (!*at)
		return false;
	c.letter = *at++;
	if (c.letter == 'p' && isalnum((unsigned char)*at)) {
		c.extension = *at;
		while (isalnum((unsigned char)*at))
			at++;
	}
	c.end = at;
	*ret = c;
	return true;
}

bool conversion_is_symbol(const struct conversion *conversion)
{
	/* %pf and %pF are from before Linux 5.5, which gave %pfw another meaning. */
	if (conversion->extension == 'f')
		return conversion->end[-1] == 'f';
	return conversion->extension && strchr("sSFB", conversion->extension);
}

/* An argument is aligned to its own size, but to no more than four bytes. */
static uint64_t take_integer(struct reader *arguments, size_t size)
{
	reader_bytes(arguments, -reader_offset(arguments) % MIN(size, 4));
	return reader_uint(arguments, size);
}

static void put_repeated(struct buffer *out, char c, int n)
{
	for (; n > 0; n--)
		buffer_put(out, &c, 1);
}

static void put_padded(struct buffer *out, const struct conversion *c, const char *text, size_t n)
{
	put_repeated(out, ' ', c->left ? 0 : c->width - (int)n);
	buffer_put(out, text, n);
	put_repeated(out, ' ', c->left ? c->width - (int)n : 0);
}

static void put_integer(struct buffer *out, const struct conversion *c, uint64_t value, size_t size)
{
	char digits[24], sign[2] = { 0 };
	const char *prefix = sign;

	if (c->letter == 'd' || c->letter == 'i') {
		uint64_t sign_bit = UINT64_C(1) << (8 * size - 1);
		sign[0] = value & sign_bit ? '-' : c->sign;
		if (value & sign_bit)
			value = 2 * sign_bit - value;
	} else if (c->alternate && c->letter != 'u') {
		prefix = c->letter == 'x' ? "0x" : c->letter == 'X' ? "0X" : value ? "0" : "";
	}

	int n = snprintf(digits, sizeof(digits),
			 c->letter == 'x'   ? "%" PRIx64
			 : c->letter == 'X' ? "%" PRIX64
			 : c->letter == 'o' ? "%" PRIo64
					    : "%" PRIu64,
			 value);
	int n_zeros = MAX(c->precision - n, 0);
	int n_spare = MAX(c->width - n - n_zeros - (int)strlen(prefix), 0);

	put_repeated(out, ' ', c->left || c->zero ? 0 : n_spare);
	buffer_put_text(out, prefix);
	put_repeated(out, '0', n_zeros + (c->zero && !c->left ? n_spare : 0));
	buffer_put_text(out, digits);
	put_repeated(out, ' ', c->left ? n_spare : 0);
}

static void put_pointer(struct buffer *out, const struct conversion *c, struct reader *arguments,
			unsigned long_bytes, const struct kallsyms *symbols)
{
	bool is_symbol = conversion_is_symbol(c) && c->extension != 'B';

	/* Whatever needs the pointer followed was rendered while the record was written. */
	if (c->extension && !is_symbol && !strchr("xKe", c->extension)) {
		buffer_put_text(out, reader_string(arguments));
		return;
	}

	uint64_t address = take_integer(arguments, long_bytes), offset = 0;
	const char *name = is_symbol ? kallsyms_find(symbols, address, &offset) : NULL;
	if (name && isupper((unsigned char)c->extension))
		buffer_printf(out, "%s+0x%" PRIx64, name, offset);
	else if (name)
		put_padded(out, c, name, strlen(name));
	else if (is_symbol)
		buffer_printf(out, "0x%" PRIx64, address);
	else
		buffer_printf(out, "%0*" PRIx64, 2 * (int)long_bytes, address);
}

static void take_stars(struct conversion *c, struct reader *arguments)
{
	if (c->width == CONVERSION_STAR) {
		int64_t width = (int32_t)take_integer(arguments, 4);
		c->left |= width < 0;
		c->width = (int)MIN(llabs(width), WIDTH_MAX);
	}
	if (c->precision == CONVERSION_STAR) {
		int32_t precision = (int32_t)take_integer(arguments, 4);
		c->precision = MIN(MAX(precision, 0), c->letter == 's' ? INT32_MAX : WIDTH_MAX);
	}
}

static void put_conversion(struct buffer *out, struct conversion *c, struct reader *arguments,
			   unsigned long_bytes, const struct kallsyms *symbols)
{
	take_stars(c, arguments);

	if (c->letter == '%') {
		buffer_put_text(out, "%");
	} else if (c->letter == 'c') {
		char character = (char)reader_u8(arguments);
		put_padded(out, c, &character, 1);
	} else if (c->letter == 's') {
		const char *text = reader_string(arguments);
		put_padded(out, c, text,
			   c->precision < 0 ? strlen(text) : strnlen(text, (size_t)c->precision));
	} else if (c->letter == 'p') {
		put_pointer(out, c, arguments, long_bytes, symbols);
	} else if (strchr("diuxXo", c->letter)) {
		size_t size = c->length == 'H'	 ? 1
			      : c->length == 'h' ? 2
			      : c->length == 'l' ? long_bytes
			      : c->length == 'L' ? 8
						 : 4;
		put_integer(out, c, take_integer(arguments, size), size);
	} else {
		reader_fail(arguments);
	}
}

void bprint_render(const char *format, const void *arguments, size_t size, unsigned long_bytes,
		   const struct kallsyms *symbols, struct buffer *out)
{
	struct reader r = reader_over(arguments, size);

	for (struct conversion c; conversion_next(format, &c); format = c.end) {
		buffer_put(out, format, (size_t)(c.start - format));
		size_t size_before = out->size;
		put_conversion(out, &c, &r, long_bytes == 4 ? 4 : 8, symbols);
		if (reader_failed(&r)) {
			/* Show the rest of the format, rather than values that were never there. */
			out->size = size_before;
			format = c.start;
			break;
		}
	}
	buffer_put_text(out, format);
}
