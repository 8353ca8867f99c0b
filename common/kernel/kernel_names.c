#include "common/kernel/kernel_names.h"

#include <stdatomic.h>
#include <sys/utsname.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/kernel/enum_constants.h"

#define PRINTK_FORMATS_MAX_BYTES (16 * MIB)

struct kernel_names {
	bool live;
	int tracefs_fd;
	char machine[sizeof(((struct utsname *)NULL)->machine)];
	unsigned long_bytes;

	/* Atomic, because others may ask for a table while one thread is loading it. */
	struct kallsyms *_Atomic symbols;
	struct printk_formats *_Atomic strings;
	bool symbols_tried, strings_tried;
	struct enum_constants *constants;
	struct error note;
};

static struct kernel_names *kernel_names_new(const char *machine)
{
	struct kernel_names *names = calloc(1, sizeof(*names));
	if (!names)
		return NULL;
	text_copy(names->machine, sizeof(names->machine), machine);
	bool is_wide = !*machine || strstr(machine, "64") || text_equal(machine, "s390x");
	names->long_bytes = is_wide ? 8 : 4;
	return names;
}

struct kernel_names *kernel_names_new_live(int tracefs_fd)
{
	struct utsname system = { 0 };
	uname(&system);

	struct kernel_names *names = kernel_names_new(system.machine);
	if (names) {
		names->live = true;
		names->tracefs_fd = tracefs_fd;
	}
	return names;
}

struct kernel_names *kernel_names_new_recorded(const char *machine, const char *kallsyms,
					       const char *printk_formats)
{
	_cleanup_(kernel_names_freep) struct kernel_names *names = kernel_names_new(machine ?: "");
	if (!names)
		return NULL;

	struct kallsyms *symbols = NULL;
	int r = kallsyms ? kallsyms_parse(kallsyms, strlen(kallsyms), &symbols, NULL) : -ENODATA;
	if (r == -ENOMEM)
		return NULL;
	if (r < 0)
		error_describe(&names->note, r, false,
			       "kernel addresses have no names: the recording has no symbols");
	names->symbols = symbols;

	names->strings = printk_formats_parse(printk_formats ?: "");
	return names->strings ? take_ptr(names) : NULL;
}

void kernel_names_free(struct kernel_names *names)
{
	if (!names)
		return;
	kallsyms_free(names->symbols);
	printk_formats_free(names->strings);
	enum_constants_free(names->constants);
	free(names);
}

static void load_symbols(struct kernel_names *names)
{
	struct kallsyms *symbols = NULL;
	int r = kallsyms_load("/proc/kallsyms", &symbols, &names->note);
	if (r < 0)
		error_prepend(&names->note, "kernel addresses have no names");
	if (r == -ENODATA)
		error_append(&names->note,
			     "that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
	names->symbols = symbols;
	names->symbols_tried = true;
}

const struct kallsyms *kernel_names_symbols(struct kernel_names *names, bool load)
{
	if (load && names->live && !names->symbols_tried)
		load_symbols(names);
	return names->symbols;
}

const struct printk_formats *kernel_names_strings(struct kernel_names *names, bool load)
{
	if (load && names->live && !names->strings_tried) {
		_cleanup_buffer_ struct buffer text = { 0 };
		if (file_read(names->tracefs_fd, "printk_formats", PRINTK_FORMATS_MAX_BYTES, &text,
			      NULL) >= 0)
			names->strings = printk_formats_parse(buffer_text(&text));
		names->strings_tried = true;
	}
	return names->strings;
}

void kernel_names_trim(struct kernel_names *names)
{
	enum_constants_free(take_ptr(names->constants));
}

const char *kernel_names_note(const struct kernel_names *names)
{
	return names->note.code ? names->note.text : NULL;
}

size_t kernel_names_size_bytes(const struct kernel_names *names)
{
	return kallsyms_size_bytes(names->symbols) + printk_formats_size_bytes(names->strings);
}

unsigned kernel_names_long_bytes(const struct kernel_names *names)
{
	return names->long_bytes;
}

void kernel_names_set_long_bytes(struct kernel_names *names, unsigned long_bytes)
{
	names->long_bytes = long_bytes == 4 ? 4 : 8;
}

bool kernel_names_constant(struct kernel_names *names, const char *group, const char *name,
			   int64_t *ret)
{
	if (names->live && !names->constants)
		names->constants = enum_constants_new(names->tracefs_fd, "/sys/kernel/btf");
	return names->constants && enum_constants_find(names->constants, group, name, ret);
}

const char *kernel_names_machine(const struct kernel_names *names)
{
	return names->machine;
}
