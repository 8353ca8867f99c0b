#include "daemon/containers/containers.h"

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "daemon/containers/cgroup_feed.h"
#include "daemon/containers/cpu_allowance.h"
#include "daemon/containers/runtimes.h"
#include "daemon/core/apart.h"
#include "daemon/jobs/jobs.h"

/* A session asks for a name within a few ticks of the container's last thread. */
#define KEEP_GONE_NS (120 * NS_PER_S)
#define LOOKUP_PATIENCE_NS (10 * NS_PER_S)
#define USER_THREADS_MAX 7
#define LAST_JOBS_NS (200 * NS_PER_MS)

/* The waits before each further try, for files that are written late. */
static const uint64_t retries_ms[] = { 100, 400, 1500, 5000, 30000 };

struct entry {
	struct containers *containers;
	char *packed; /* NULL while nothing is known */
	enum cgroup_root_kind kind;
	uid_t user;
	uint64_t came_ns, gone_ns; /* the latter is 0 while the watch knows its cgroup */
	struct lookup *lookup;
	sd_event_source *retry;
	size_t n_retries;
	bool was_missed;
	char path[];
};

struct lookup {
	struct job job;
	struct entry *entry; /* for the control thread */
	const char *host_root;
	uid_t user;
	struct cpu_allowance *allowance; /* NULL for root's */
	struct container found;
	int root_error;
	char path[];
};

struct containers {
	struct daemon *daemon;
	struct cgroup_feed *feed;
	struct job_queue *reading;
	struct cpu_allowance users_allowance; /* their lookups', which run one at a time */
	struct id_map entries; /* by the hash of their paths */
	size_t n_of_users, n_looking;
	uint64_t swept_ns, n_late_names, n_changes, n_changes_told;
	bool is_surveyed, is_ready;
	struct container_listener *listeners;
	struct log_limit warnings;
};

static void end_lookup(struct entry *entry)
{
	entry->containers->n_looking -= entry->lookup != NULL;
	entry->lookup = NULL;
}

static void entry_free(struct entry *entry)
{
	job_cancel(entry->lookup ? &entry->lookup->job : NULL);
	end_lookup(entry);
	sd_event_source_disable_unref(entry->retry);
	entry->containers->n_of_users -= entry->user != 0;
	free(entry->packed);
	free(entry);
}

static struct entry *find(const struct containers *containers, const char *path, size_t length)
{
	struct entry *entry = id_map_get(&containers->entries, text_hash(path, length));
	return entry && strncmp(entry->path, path, length) == 0 && !entry->path[length] ? entry
											: NULL;
}

static void sweep(struct containers *containers, uint64_t gone_by_ns)
{
	_cleanup_buffer_ struct buffer ids = { 0 };
	id_map_foreach(slot, &containers->entries) {
		const struct entry *entry = slot->value;
		if (entry->gone_ns && entry->gone_ns <= gone_by_ns)
			buffer_put(&ids, &slot->id, sizeof(slot->id));
	}
	for (size_t i = 0; i < ids.size / sizeof(uint64_t); i++)
		entry_free(id_map_remove(&containers->entries, ((const uint64_t *)ids.data)[i]));
	containers->swept_ns = clock_boot_ns();
}

static bool has_room(const struct containers *containers, uid_t user)
{
	return containers->entries.n_used < CONTAINERS_MAX &&
	       (!user || containers->n_of_users < CONTAINERS_OF_USERS_MAX);
}

static bool make_room(struct containers *containers, uid_t user)
{
	uint64_t now_ns = clock_boot_ns();
	bool is_full = !has_room(containers, user);
	if (now_ns > containers->swept_ns + (is_full ? NS_PER_S : KEEP_GONE_NS))
		sweep(containers, clock_minus(now_ns, is_full ? 2 * NS_PER_S : KEEP_GONE_NS));
	if (has_room(containers, user))
		return true;
	log_limited(&containers->warnings,
		    "further containers get no names: the limit is %d, and %d for rootless ones",
		    CONTAINERS_MAX, CONTAINERS_OF_USERS_MAX);
	return false;
}

/* It counts as gone until the watch tells of it. */
static struct entry *add(struct containers *containers, const char *path,
			 const struct cgroup_root *root)
{
	uint64_t hash = text_hash(path, root->length);
	if (!make_room(containers, root->user) || id_map_get(&containers->entries, hash))
		return NULL;
	struct entry *entry = calloc(1, sizeof(*entry) + root->length + 1);
	if (!entry || !id_map_put(&containers->entries, hash, entry)) {
		free(entry);
		return NULL;
	}
	entry->containers = containers;
	entry->kind = root->kind;
	entry->user = root->user;
	entry->gone_ns = clock_boot_ns();
	memcpy(entry->path, path, root->length);
	containers->n_of_users += root->user != 0;
	return entry;
}

static void tell_listeners(struct containers *containers)
{
	if (!containers->is_ready && containers->is_surveyed && containers->n_looking == 0) {
		containers->is_ready = true;
		containers->n_changes++;
	}
	if (!containers->is_ready || containers->n_changes == containers->n_changes_told)
		return;
	containers->n_changes_told = containers->n_changes;
	for (struct container_listener *at = containers->listeners; at; at = at->next)
		at->changed(at);
}

static void set_names(struct entry *entry, const struct container *found)
{
	struct packed_container packed = container_pack(found);
	if (!container_is_known(found) || text_equal(entry->packed ?: "", packed.text) ||
	    (!*found->name && container_packed_has_name(entry->packed)))
		return;
	char *copy = strdup(packed.text);
	if (!copy)
		return;
	free(entry->packed);
	entry->packed = copy;
	entry->containers->n_changes++;
	entry->containers->n_late_names += entry->was_missed;
	entry->was_missed = entry->was_missed && entry->kind != ROOT_POD && !*found->name;
}

/* The kubelet makes a pod's cgroup before any file that has its name. */
static void name_pod(const struct entry *entry, struct container found)
{
	size_t length = cgroup_path_root(entry->path).pod_length;
	struct entry *pod = length ? find(entry->containers, entry->path, length) : NULL;
	found.name[0] = found.image[0] = found.runtime[0] = '\0';
	if (pod && pod != entry)
		set_names(pod, &found);
}

static bool is_named(const struct entry *entry)
{
	return entry->kind == ROOT_POD ? entry->packed != NULL
				       : container_packed_has_name(entry->packed);
}

static void look_up(struct entry *entry);

static int on_retry(sd_event_source *source, uint64_t now_us, void *userdata)
{
	look_up(userdata);
	return 0;
}

/* Most possible containers are ordinary scopes, and not worth many tries. */
static void plan_retry(struct entry *entry)
{
	size_t max_retries = entry->kind == ROOT_POSSIBLE ? 1 : ARRAY_SIZE(retries_ms);
	if (is_named(entry) || entry->n_retries >= max_retries)
		return;
	uint64_t wait_us = retries_ms[entry->n_retries++] * (NS_PER_MS / NS_PER_US);
	sd_event_add_time_relative(entry->containers->daemon->loop, &entry->retry, CLOCK_MONOTONIC,
				   wait_us, wait_us / 4, on_retry, entry);
}

static void run_lookup(struct job *job)
{
	struct lookup *lookup = container_of(job, struct lookup, job);
	struct cpu_allowance unlimited = { 0 }, *allowance = lookup->allowance ?: &unlimited;
	if (cpu_allowance_wait_ns(allowance))
		return;

	cpu_allowance_begin(allowance);
	_cleanup_(host_files_deinit) struct host_files files;
	if (host_files_init(&files, lookup->host_root, lookup->user))
		runtimes_look_up(&files, lookup->path, &lookup->found);
	else
		lookup->root_error = errno;
	cpu_allowance_end(allowance);
}

static void take_lookup(struct job *job, int code)
{
	const struct lookup *lookup = container_of(job, struct lookup, job);
	struct entry *entry = lookup->entry;
	struct containers *containers = entry->containers;
	end_lookup(entry);
	if (code < 0) {
		log_limited(&containers->warnings,
			    "a container has no name yet: its runtime's files do not answer");
	} else if (lookup->root_error) {
		log_limited(&containers->warnings, "containers get no names: --host-root %s: %s",
			    lookup->host_root, strerror(lookup->root_error));
	} else {
		set_names(entry, &lookup->found);
		name_pod(entry, lookup->found);
	}
	plan_retry(entry);
	tell_listeners(containers);
}

static void look_up(struct entry *entry)
{
	struct containers *containers = entry->containers;
	entry->retry = sd_event_source_disable_unref(entry->retry);
	if (entry->lookup || entry->kind == ROOT_MACHINE)
		return;

	size_t size = strlen(entry->path) + 1;
	struct lookup *lookup = calloc(1, sizeof(*lookup) + size);
	if (lookup) {
		/* A home folder that hangs holds one thread, and root's lookups have another. */
		lookup->job =
			(struct job){ run_lookup, take_lookup, job_free, LOOKUP_PATIENCE_NS,
				      .key = entry->user ? 2 + entry->user % USER_THREADS_MAX : 1 };
		lookup->entry = entry;
		lookup->host_root = containers->daemon->host_root ?: "/";
		lookup->user = entry->user;
		lookup->allowance = entry->user ? &containers->users_allowance : NULL;
		memcpy(lookup->path, entry->path, size);
	}
	if (lookup && job_queue_add(containers->reading, &lookup->job)) {
		entry->lookup = lookup;
		containers->n_looking++;
	} else {
		free(lookup);
		plan_retry(entry);
	}
}

static void take_change(enum cgroup_change change, const char *path, void *userdata)
{
	struct containers *containers = userdata;
	uint64_t now_ns = clock_boot_ns();
	containers->n_changes++;
	if (change == CGROUP_ALL_WENT) {
		id_map_foreach(slot, &containers->entries) {
			struct entry *entry = slot->value;
			entry->gone_ns = entry->gone_ns ?: now_ns;
		}
		return;
	}

	struct cgroup_root root = cgroup_path_root(path);
	struct entry *entry = find(containers, path, root.length);
	if (change == CGROUP_WENT && entry)
		entry->gone_ns = now_ns;
	if (change == CGROUP_WENT || (!entry && !(entry = add(containers, path, &root))))
		return;
	/* A container that starts again may have been renamed. */
	entry->came_ns = now_ns;
	entry->gone_ns = entry->n_retries = 0;
	look_up(entry);
}

static void end_changes(void *userdata)
{
	struct containers *containers = userdata;
	containers->is_surveyed = true;
	tell_listeners(containers);
}

const char *containers_name(const char *path, void *userdata)
{
	struct containers *containers = userdata;
	struct cgroup_root root = cgroup_path_root(path);
	if (!containers || root.kind == ROOT_NONE || root.kind == ROOT_MACHINE)
		return NULL;

	struct entry *entry = find(containers, path, root.length);
	if (!entry && (entry = add(containers, path, &root)))
		look_up(entry);
	if (!entry)
		return NULL;
	entry->was_missed |= !is_named(entry);
	return entry->packed;
}

uint64_t containers_count_late_names(const struct containers *containers)
{
	return containers ? containers->n_late_names + 1 : 1;
}

uint64_t containers_count_changes(const struct containers *containers)
{
	return containers ? containers->n_changes + 1 : 1;
}

bool containers_are_ready(const struct containers *containers)
{
	return !containers || containers->is_ready;
}

void containers_visit(const struct containers *containers, container_visitor *visit, void *userdata)
{
	if (!containers)
		return;
	id_map_foreach(slot, &containers->entries) {
		const struct entry *entry = slot->value;
		if (entry->gone_ns)
			continue;
		struct cgroup_names_storage storage;
		struct container_cgroup cgroup = {
			entry->path, cgroup_names_of(entry->path, entry->packed, &storage),
			entry->came_ns
		};
		if (cgroup.names.container || cgroup.names.pod)
			visit(&cgroup, userdata);
	}
}

void containers_listen(struct containers *containers, struct container_listener *listener)
{
	if (!containers)
		return;
	listener->next = containers->listeners;
	containers->listeners = listener;
}

void containers_leave(struct containers *containers, struct container_listener *listener)
{
	if (!containers)
		return;
	for (struct container_listener **link = &containers->listeners; *link;
	     link = &(*link)->next) {
		if (*link == listener) {
			*link = listener->next;
			return;
		}
	}
}

static void containers_free(void *state, enum teardown how)
{
	struct containers *containers = state;
	id_map_foreach(slot, &containers->entries)
		entry_free(slot->value);
	id_map_deinit(&containers->entries);
	cgroup_feed_free(containers->feed);
	if (job_queue_finish(containers->reading, LAST_JOBS_NS))
		free(containers);
}

static int containers_start(struct daemon *daemon, void **ret_state, struct error *err)
{
	static const struct job_queue_setup setup = { "tracedd-names", CONTAINERS_MAX,
						      .max_threads = 1 + USER_THREADS_MAX,
						      .wrap = run_apart };
	struct containers *containers = calloc(1, sizeof(*containers));
	if (!containers)
		return error_no_memory(err);
	containers->daemon = daemon;
	int r = job_queue_new(daemon->jobs, &setup, &containers->reading, err);
	if (r < 0) {
		free(containers);
		return r;
	}

	struct error why;
	struct cgroup_feed_hooks hooks = { take_change, end_changes, containers };
	if (cgroup_feed_new(daemon, &hooks, &containers->feed, &why) < 0) {
		log_info("containers are found only through their threads: %s", why.text);
		containers->is_surveyed = containers->is_ready = true;
	}
	*ret_state = containers;
	return 0;
}

const struct daemon_service containers_service = {
	.name = "containers",
	.start = containers_start,
	.free = containers_free,
};
