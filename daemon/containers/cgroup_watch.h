/*
 * Tells of the cgroups of containers and pods as they come and go. A runtime has written a
 * container's files before it makes the cgroup, and removes them within milliseconds of its end, so
 * this is the moment to read them. It may wait for the kernel's locks. One thread at a time.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

/* Past these, a new container below a cgroup with no watch is found only through its threads. */
#define CGROUP_WATCHES_MAX 4096
#define CGROUP_USER_WATCHES_MAX 1024

/* A change is one of these, and then a path with its NUL. */
enum cgroup_change {
	CGROUP_CAME = '+',
	CGROUP_WENT = '-',
	CGROUP_ALL_WENT = '!', /* each that is still there comes again */
};

struct cgroup_watch;

_must_check_ int cgroup_watch_new(struct cgroup_watch **ret, struct error *err);
void cgroup_watch_free(struct cgroup_watch *watch);

/* It is readable while there are changes. */
int cgroup_watch_fd(const struct cgroup_watch *watch);
/* Appends changes. The first call gives all that exist. */
void cgroup_watch_read(struct cgroup_watch *watch, struct buffer *out);
