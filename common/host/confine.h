/* A helper process gives up everything but computing on the descriptors that it is handed. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Becomes that user if it is root, and keeps no descriptor above `last_fd`. */
_must_check_ int confine(uid_t uid, gid_t gid, int last_fd, struct error *err);

/* The daemon sets this for a tracectl that it runs, which then calls confine_explainer(). */
#define CONFINED_VARIABLE "TRACECTL_CONFINED"

/* The user of the daemon's helpers: tracedd-unwind, or else nobody. It asks the user database. */
void confine_choose_user(uid_t *ret_uid, gid_t *ret_gid);

/* As confine(), and gives up the daemon's priority too. End with _exit(). */
_must_check_ int confine_explainer(int last_fd, struct error *err);
