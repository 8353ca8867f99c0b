/*
 * Closes the descriptors that clients have sent. Any close() of a file may wait for its file
 * system, and the last of a socket for its peer. So may that of a connection, whose unread
 * messages can carry further descriptors. For the control thread.
 */
#pragma once

#include <sys/types.h>

#include "daemon/jobs/jobs.h"

struct closer;

_must_check_ int closer_new(struct jobs *jobs, struct closer **ret, struct error *err);
void closer_free(struct closer *closer);

/* Takes those that are not negative, and sets them to -1. `user` is who sent them. */
void closer_take(struct closer *closer, uid_t user, int *fds, size_t n_fds);
void closer_take_connection(struct closer *closer, uid_t user, int *fd);

/* Fails if so many of a member's descriptors wait to be closed that no more may be taken. */
_must_check_ int closer_check_room(const struct closer *closer, uid_t user, struct error *err);
