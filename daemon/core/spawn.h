/*
 * Starts a helper program. posix_spawn() would give it a copy of every descriptor, to close on
 * exec; but closing a file waits for its file system, and a client may have sent one that hangs.
 */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

#define SPAWN_FDS_MAX 5

struct spawn_request {
	const char *path;
	char *const *arguments, *const *environment;
	int fds[SPAWN_FDS_MAX]; /* borrowed. They get the numbers from `first_number` on */
	int n_fds, first_number;
};

/* Before any thread starts, when growing the table of descriptors takes no grace period. */
void spawn_prepare(void);

/* The program inherits no descriptor that is above those in `fds`. */
_must_check_ int spawn_program(const struct spawn_request *request, pid_t *ret, struct error *err);

/* A duplicate with a number that spawn_program() will not come to, or a negative errno. */
int spawn_keep_clear(int fd);
