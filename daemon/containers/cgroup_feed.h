/* Runs a cgroup_watch in jobs, and hands its changes to the control thread. */
#pragma once

#include "daemon/containers/cgroup_watch.h"
#include "daemon/core/daemon.h"

struct cgroup_feed_hooks {
	void (*change)(enum cgroup_change change, const char *path, void *userdata);
	/* After each batch of changes. The first has all that exist. */
	void (*batch_ended)(void *userdata);
	void *userdata;
};

struct cgroup_feed;

_must_check_ int cgroup_feed_new(struct daemon *daemon, const struct cgroup_feed_hooks *hooks,
				 struct cgroup_feed **ret, struct error *err);
void cgroup_feed_free(struct cgroup_feed *feed);
