/* The one thing that encoding needs from `print fmt`: whether an array of char is text. */
#pragma once

#include "common/base/macros.h"

/*
 * Whether the kernel shows the field as binary data: with a %p extension such as %pM, by element,
 * or through __print_hex() or __print_array(). A NUL does not end such a field.
 */
bool print_format_shows_bytes(const char *print_fmt, const char *field);
