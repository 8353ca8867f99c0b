/* Whose stacks a session records. For the control thread. */
#pragma once

#include "daemon/session/session.h"
#include "daemon/tasks/proc.h"

#define AUDIENCE_CGROUPS_MAX 64

struct audience_cgroup {
	int fd; /* the session's */
	uint64_t id;
};

/* No task is in it twice: no cgroup lies within another, and no thread within one of them. */
struct audience {
	bool is_everybody;
	struct tid_list threads; /* with their future threads and children */
	struct audience_cgroup cgroups[AUDIENCE_CGROUPS_MAX];
	size_t n_cgroups;
};

void audience_deinit(struct audience *audience);

/* `audience` starts zeroed. Its threads are those that the session started with. */
_must_check_ int audience_init(struct audience *audience, const struct session *session,
			       struct error *err);

/* Looks for cgroups that have appeared, gone or been made anew. Returns whether there are any. */
bool audience_update_cgroups(struct audience *audience, const struct session *session);

/* Replaces the threads with those that are followed by now. */
_must_check_ int audience_update_threads(struct audience *audience, const struct session *session,
					 struct error *err);
