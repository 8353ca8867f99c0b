/* --host: runs the same command on another machine, through ssh and that machine's tracectl. */
#pragma once

#include "client/base/command.h"

/* These return the far end's exit status. */

/* For a command that prints: its output is ours. */
_must_check_ int remote_run(const struct invocation *call, struct error *err);
/* For a command that saves a trace: it arrives in the file that -o names here. */
_must_check_ int remote_save(const struct invocation *call, struct error *err);
