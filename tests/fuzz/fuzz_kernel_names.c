/*
 * The input up to its first NUL is kallsyms, printk_formats, a probe's definition and a bprint
 * format. The rest is that format's arguments.
 */
#include <string.h>

#include "common/kernel/kernel_names.h"
#include "common/kernel/probe_definition.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = strndup(size ? (const char *)data : "", size);
	_cleanup_(kernel_names_freep) struct kernel_names *names =
		kernel_names_new_recorded("x86_64", text, text);
	if (!text || !names)
		return 0;

	_cleanup_buffer_ struct buffer out = { 0 };
	size_t skipped = MIN(strlen(text) + 1, size);
	bprint_render(text, size ? data + skipped : NULL, size - skipped, size % 2 ? 4 : 8,
		      kernel_names_symbols(names, true), &out);

	struct probe_definition probe;
	for (enum probe_kind kind = PROBE_KERNEL; kind <= PROBE_USER; kind++)
		if (probe_definition_parse(kind, text, &probe, NULL) >= 0 &&
		    (strpbrk(probe.arguments, "\n#") || strpbrk(probe.name, "\n /") ||
		     strpbrk(probe.symbol, "\n /")))
			abort();
	return 0;
}
