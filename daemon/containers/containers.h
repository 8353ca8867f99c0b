/*
 * The host's containers and pods by their cgroups, with the names that their runtimes' files give.
 * Jobs read the files; whoever asks gets what is known so far, and never waits. For the control
 * thread. Where the service is not running, `containers` is NULL and nothing has a name.
 */
#pragma once

#include "common/containers/cgroup_names.h"
#include "daemon/core/daemon.h"

/* Of cgroups that exist or have lately gone. Past these, one that has gone makes room. */
#define CONTAINERS_MAX 8192
#define CONTAINERS_OF_USERS_MAX 2048

extern const struct daemon_service containers_service;

struct containers;

static inline struct containers *containers_of(const struct daemon *daemon)
{
	return daemon_service_state(daemon, &containers_service);
}

/*
 * The packed container that a cgroup lies in, until the next call; or NULL, and then it is looked
 * for. It suits task_table_set_namer().
 */
const char *containers_name(const char *path, void *containers);
/* Rises from 1 whenever a name is found that somebody had asked for in vain. */
uint64_t containers_count_late_names(const struct containers *containers);

/* Visits the cgroups that exist now, in no order. The visitor may not ask for names. */
struct container_cgroup {
	const char *path;
	struct cgroup_names names;
	uint64_t came_ns;
};
typedef void container_visitor(const struct container_cgroup *cgroup, void *userdata);
void containers_visit(const struct containers *containers, container_visitor *visit,
		      void *userdata);

/* Rises from 1 whenever such a visit would show something else. */
uint64_t containers_count_changes(const struct containers *containers);
/* False for a moment after the daemon's start, while the first names are being read. */
bool containers_are_ready(const struct containers *containers);

/* It is called from the event loop after such changes. */
struct container_listener {
	void (*changed)(struct container_listener *listener);
	struct container_listener *next;
};
void containers_listen(struct containers *containers, struct container_listener *listener);
/* Does nothing if it is not listening. */
void containers_leave(struct containers *containers, struct container_listener *listener);
