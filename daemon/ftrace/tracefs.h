/*
 * tracefs, and the life of our instances in it. An instance's name carries a check sum, so that it
 * is provably ours, and whoever uses it holds a lock on its folder. While the daemon restarts,
 * systemd's copy of that descriptor holds the lock. One that nobody holds is a leftover.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#define INSTANCE_ID_BYTES 16

/* Also the name of the session's group of probes. */
struct instance_name {
	char text[64];
};

struct instance_name instance_name_of(const uint8_t id[static INSTANCE_ID_BYTES]);
bool instance_name_is_ours(const char *name);

struct tracefs;

_must_check_ int tracefs_new(struct tracefs **ret, struct error *err);
void tracefs_free(struct tracefs *tracefs);
int tracefs_fd(const struct tracefs *tracefs);

/* Returns a locked descriptor of the new instance's folder. */
_must_check_ int tracefs_make_instance(struct tracefs *tracefs, const char *name,
				       struct error *err);
/* With its probes. One that is busy is emptied now, and removed by a later tracefs_tick(). */
void tracefs_remove_instance(struct tracefs *tracefs, const char *name);

/* Removes what killed daemons have left behind. */
void tracefs_reclaim(struct tracefs *tracefs);
/* Returns whether it tried that again. */
bool tracefs_tick(struct tracefs *tracefs);
