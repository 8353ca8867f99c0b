/*
 * The text of --kprobe and --uprobe: `[NAME=]TARGET[%return] [ARGS...]`. Parsing admits only what
 * can stand in one line of the kernel's kprobe_events or uprobe_events and means nothing else
 * there.
 */
#pragma once

#include <limits.h>

#include "common/base/error.h"

#define PROBE_NAME_MAX 63
#define PROBE_SYMBOL_MAX 511
#define PROBE_ARGUMENTS_MAX_BYTES 2048

enum probe_kind {
	PROBE_KERNEL,
	PROBE_USER
};

struct probe_definition {
	char name[PROBE_NAME_MAX + 1]; /* as given, or made from the target */
	char path[PATH_MAX]; /* of a uprobe's binary */
	char symbol[PROBE_SYMBOL_MAX + 1]; /* may be MODULE:SYMBOL; empty with a bare `offset` */
	uint64_t offset; /* from the symbol; without one, an address or an offset in the file */
	bool is_return;
	char arguments[PROBE_ARGUMENTS_MAX_BYTES]; /* in the kernel's syntax */
};

_must_check_ int probe_definition_parse(enum probe_kind kind, const char *text,
					struct probe_definition *ret, struct error *err);
