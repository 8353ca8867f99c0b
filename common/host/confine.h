/* The helper gives up everything but computing on the descriptors that it is handed. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Becomes that user if it is root, and keeps no descriptor above `last_fd`. */
_must_check_ int confine(uid_t uid, gid_t gid, int last_fd, struct error *err);
