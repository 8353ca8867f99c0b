/*
 * The daemon opens no path that a client names, and parses no ELF. So tracectl opens each uprobe's
 * binary, turns its symbol into an offset in the file, and sends the descriptor with the request.
 */
#pragma once

#include "common/base/error.h"
#include "common/control/session_options.h"

/* Zero-initialise to start. */
struct uprobe_binaries {
	int fds[SESSION_UPROBES_MAX];
	size_t n_fds;
};

/*
 * Opens them in order, and replaces each of spec->uprobes, which are heap strings, with its
 * PATH:0xOFFSET form. A PATH without a slash that is no file here is looked for in $PATH.
 */
_must_check_ int uprobe_binaries_open(struct uprobe_binaries *binaries, Tracedd__SessionSpec *spec,
				      struct error *err);
void uprobe_binaries_deinit(struct uprobe_binaries *binaries);
