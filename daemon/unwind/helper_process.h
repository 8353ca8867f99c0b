/* Finding, starting and ending tracedd-unwind. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "common/base/error.h"

struct helper_program {
	char path[PATH_MAX];
	uid_t uid;
	gid_t gid;
};

struct helper_process {
	pid_t pid; /* 0 if none runs */
	int socket_fd; /* non-blocking */
};

/* Looks beside the daemon, installed or in a build tree, and chooses the user to run it as. */
_must_check_ int helper_program_find(struct helper_program *ret, struct error *err);

_must_check_ int helper_process_start(struct helper_process *process,
				      const struct helper_program *program, int queue_fd,
				      struct error *err);
/* Gives its wait status. */
int helper_process_end(struct helper_process *process);
