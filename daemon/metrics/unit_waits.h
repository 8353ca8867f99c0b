/* Runs unit_counts.bpf.h, and keeps it told which cgroup belongs to which unit. */
#pragma once

#include "daemon/core/daemon.h"

struct unit_waits;

_must_check_ int unit_waits_new(struct daemon *daemon, struct unit_waits **ret, struct error *err);
void unit_waits_free(struct unit_waits *waits);
DEFINE_CLEANUP(struct unit_waits *, unit_waits_free);

void unit_waits_put(const struct unit_waits *waits, struct buffer *out);
