/* What the whole daemon shares. All of it belongs to the control thread. */
#pragma once

#include <systemd/sd-event.h>

#include "common/base/buffer.h"
#include "common/base/cpu_set.h"
#include "daemon/core/clock_watch.h"
#include "daemon/core/settings.h"
#include "daemon/core/turns.h"
#include "daemon/jobs/jobs.h"
#include "protos/control.pb-c.h"

#define DAEMON_FIRST_TICK_US 100000

enum teardown {
	TEARDOWN_STOP, /* for good: leave nothing behind */
	TEARDOWN_HAND_OVER, /* for a restart: leave what the next daemon adopts */
};

/* The keys of daemon->lookups. */
enum lookup_key {
	LOOKUP_USERS = 1,
	LOOKUP_CONFIG,
	LOOKUP_STALL_LOG,
};

struct daemon {
	sd_event *loop;
	struct turns turns;
	struct config *config; /* replaced on reload: keep no pointer into it */
	const char *config_path;
	const char *socket_path; /* other sockets go in the same folder */
	const char *state_dir;
	const char *host_root; /* where the container runtimes' files are; NULL is / */
	const char *ring_dir; /* or NULL */
	int metrics_fd; /* the socket of --metrics, until the endpoint takes it; or -1 */
	bool is_private; /* started by tracectl for one command */

	struct cpu_set possible_cpus, online_cpus;
	uint64_t cpus_checked_ns;
	uint64_t n_uevents, cpu_incarnations; /* hotplug.c's; the latter is a sum */
	struct clock_watch clock_watch;
	struct jobs *jobs;
	struct job_queue *lookups; /* for short reads, with a key for each thing that can hang */
	struct closer *closer;
	struct proc_reader *proc_reader;
	struct budget *budget;
	struct drain *drain;
	struct tracefs *tracefs;
	struct sched_object *sched;
	struct fd_store *store;
	struct spool *spool;
	struct control *control;
	struct session *sessions; /* linked by `next` */
	struct output *outputs; /* the files being written */
	struct output_queues *output_queues;

	sd_event_source *tick;
	uint64_t trimmed_ns; /* when free heap last went back to the kernel */
	char degraded[1024]; /* what could not be started of the configuration; or empty */
	bool locks_memory; /* what it maps and touches stays in memory */
	bool is_stopping;
	bool is_naming_held; /* a job of it has outlived its service, and still uses the spool */
	enum teardown teardown;

	struct service_slot *services;
	size_t n_services;
	/* Each session's status, as root would see it, for message_free(). NULL if memory is out.
	 */
	Tracedd__Status *(*read_status)(struct daemon *daemon);
};

/* Something that runs for the daemon's whole life, beside the sessions. Hooks may be NULL. */
struct daemon_service {
	const char *name;
	/* Before any session. A failure is logged, and the daemon runs without the service. */
	int (*start)(struct daemon *daemon, void **ret_state, struct error *err);
	void (*reloaded)(void *state);
	/* A trace has appeared in the spool. The one service with this calls services_finished().
	 */
	void (*saved)(void *state, const char *id, const char *path, const char *reason);
	/* It has had its names written in, or will not soon. */
	void (*finished)(void *state, const char *id);
	/* Appends to the answer to `tracectl metrics`. */
	void (*metrics)(void *state, struct buffer *out);
	/* After the last session. */
	void (*free)(void *state, enum teardown how);
};

/* The state of a service, or NULL if it is not running. */
void *daemon_service_state(const struct daemon *daemon, const struct daemon_service *service);

/* Ends the event loop. The first reason given holds. */
void daemon_stop(struct daemon *daemon, enum teardown how);
/* Brings the next tick forward, for a session that needs them more often. */
void daemon_tick_soon(struct daemon *daemon);
