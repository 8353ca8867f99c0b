/*
 * The COMMAND of `record` and `mark`: forked first and held before exec, so that its pid can be
 * traced from its first instruction. It exits without running if we die before releasing it.
 */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Initialise with { .release_fd = -1 }. */
struct program {
	const char *name;
	pid_t pid; /* 0 when there is none, or it has been reaped */
	int release_fd;
	int status; /* as a shell gives it: 127 if it was not found, 128 + N for a signal */
};

struct program_files {
	bool stdout_to_stderr; /* our stdout carries a trace or JSON */
	bool stdin_from_null;
};

/* Both leave `status` at 126 or 127 when the fault is the command's. */
_must_check_ int program_fork(struct program *program, char **argv, struct program_files files,
			      struct error *err);
/* Returns once it has exec'd. `variable`, "NAME=value" or "", is added to its environment. */
_must_check_ int program_release(struct program *program, const char *variable, struct error *err);

/* True once it has ended, with `status` set. */
bool program_reap(struct program *program, bool wait);

/* Ends a program that was never released, and leaves one that was. */
void program_deinit(struct program *program);
