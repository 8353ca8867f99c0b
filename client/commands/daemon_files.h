/* The files that the daemon keeps, and hands over as descriptors. */
#pragma once

#include "client/base/command.h"

/* Each gives a descriptor, or a negative errno. */

_must_check_ int daemon_open_saved(const struct invocation *call, const char *id,
				   struct error *err);

/* 0 is the stall log that is being written, and 1 the one before. -ENOMSG if there is none. */
_must_check_ int daemon_open_stall_log(const struct invocation *call, uint32_t index,
				       struct error *err);
