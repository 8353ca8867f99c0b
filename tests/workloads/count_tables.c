/*
 * For each format file given, and each field that a table in its `print fmt` looks up, prints
 * "GROUP/EVENT FIELD TABLES RESOLVED". It is linked with tracedd's own library.
 */
#include <err.h>
#include <libgen.h>
#include <string.h>

#include "common/base/file.h"
#include "common/kernel/value_names.h"

static void count(struct kernel_names *kernel, char *path)
{
	struct error error;
	_cleanup_buffer_ struct buffer text = { 0 };
	_cleanup_(format_freep) struct format *format = NULL;
	if (file_read(AT_FDCWD, path, MIB, &text, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.text);
	const char *group = basename(dirname(dirname(path)));
	if (format_parse(group, buffer_text(&text), text.size, &format, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.text);

	_cleanup_free_ struct field_meaning *meanings = calloc(format->n_fields, sizeof(*meanings));
	if (!meanings || format_find_meanings(format, kernel, meanings, &error) < 0)
		errx(EXIT_FAILURE, "out of memory");
	for (size_t i = 0; i < format->n_fields; i++) {
		if (meanings[i].n_tables > 0)
			printf("%s/%s %s %u %u\n", group, format->name, format->fields[i].name,
			       meanings[i].n_tables, meanings[i].n_resolved);
		value_names_free(meanings[i].names);
	}
}

int main(int argc, char **argv)
{
	_cleanup_close_ int tracefs_fd = open("/sys/kernel/tracing", O_DIRECTORY | O_CLOEXEC);
	_cleanup_(kernel_names_freep) struct kernel_names *kernel =
		kernel_names_new_live(tracefs_fd);
	for (int i = 1; i < argc; i++)
		count(kernel, argv[i]);
	return 0;
}
