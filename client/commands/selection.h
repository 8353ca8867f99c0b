/* SELECT: what a command asks the daemon to record. Its rows are select_options. */
#pragma once

#include "client/commands/connection.h"
#include "client/commands/uprobe_binaries.h"
#include "common/control/session_options.h"

/* Zero-initialise to start. */
struct selection {
	Tracedd__SessionSpec *spec;
	struct uprobe_binaries binaries;
};

/* Reads and checks the call's session options. `name` is NULL for a recording without one. */
_must_check_ int selection_init(struct selection *selection, const struct invocation *call,
				const char *name, struct error *err);
void selection_deinit(struct selection *selection);

_must_check_ int selection_add_pid(struct selection *selection, pid_t pid, struct error *err);

/*
 * Asks the daemon to record into `output_fd`. It answers `started`, any number of `progress`, then
 * `finished`.
 */
_must_check_ int selection_send(const struct selection *selection, struct connection *connection,
				int output_fd, bool live, struct error *err);
/* The same, waiting for `started`. */
_must_check_ int selection_record(const struct selection *selection, struct connection *connection,
				  int output_fd, bool live, Tracedd__Response **ret,
				  struct error *err);
