/* An option is a row: the command line, --help and the configuration files read the same one. */
#pragma once

struct option_row {
	const char *name; /* without the dashes; NULL ends a table */
	char letter;
	const char *value; /* the value's name in --help; NULL for a switch */
	const char *help; /* NULL hides an option that is not for people */
	const char *field; /* the field of SessionSpec that it sets, if any */
};
