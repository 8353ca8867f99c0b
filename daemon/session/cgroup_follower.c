#include "daemon/session/cgroup_follower.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/id_map.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"
#include "common/control/session_options.h"
#include "daemon/cgroups/tree.h"
#include "daemon/session/named_scopes.h"

#define WATCHES_MAX 1024 /* further cgroups are looked at on the tick only */
#define THREAD_LIST_MAX_BYTES (32 * MIB)
#define SCANS_PER_100_MS 4
/* A joiner may fork between our reading the list and changing the filter, so we read again. */
#define SCAN_ROUNDS_MAX 3
/* Between two flushes; the last then stands for all further joiners. */
#define GAPS_MAX 64

struct target {
	char scope[PATH_MAX];
	struct cgroup_place place;
	int fd;
};

struct cgroups {
	const struct source_context *context;
	struct cgroup_tree tree;
	struct target *targets;
	size_t n_targets;
	/* The targets from `n_fixed` on are the cgroups that these scopes have now. */
	size_t n_fixed;
	struct named_scopes named;
	struct container_listener listener;

	int inotify;
	sd_event_source *source;
	struct id_map watches; /* from a cgroup's id to its watch descriptor */

	bool recording;
	uint64_t scanned_ns; /* whoever is found now was not there then */
	struct gap gaps[GAPS_MAX];
	size_t n_gaps;
	uint64_t n_joiners;
	struct log_limit log_limit;
};

/* Over all of a session's targets, which may repeat or overlap. */
#define SCAN_CGROUPS_MAX 65536

struct scan {
	struct cgroups *cgroups;
	const struct target *target;
	struct id_map watches;
	struct buffer text;
	int32_t *tids;
	size_t n_tids, capacity;
	size_t n_visited;
	bool is_cut;
};

/* Moves the cgroup's watch to the scan, adding it if need be. */
static void watch(struct scan *scan, const char *path, uint64_t id)
{
	struct cgroups *cgroups = scan->cgroups;
	if (cgroups->inotify < 0 || id_map_get(&scan->watches, id) ||
	    scan->watches.n_used >= WATCHES_MAX)
		return;
	intptr_t descriptor = (intptr_t)id_map_remove(&cgroups->watches, id);
	if (descriptor == 0) {
		/* Modified files: a write to cgroup.procs, or the kernel's own to cgroup.events. */
		uint32_t events = IN_CREATE | IN_DELETE | IN_MODIFY | IN_ONLYDIR;
		char full[PATH_MAX + 64];
		snprintf(full, sizeof(full), "%s%s", cgroups->tree.mount, path);
		descriptor = inotify_add_watch(cgroups->inotify, full, events);
		/* The kernel announces changes only to a file whose inode has been looked up. */
		snprintf(full, sizeof(full), "%s%s/cgroup.events", cgroups->tree.mount, path);
		struct stat info;
		stat(full, &info);
	}
	if (descriptor > 0 && !id_map_put(&scan->watches, id, (void *)descriptor))
		inotify_rm_watch(cgroups->inotify, (int)descriptor);
}

static void drop_watches(struct cgroups *cgroups)
{
	id_map_foreach(slot, &cgroups->watches)
		inotify_rm_watch(cgroups->inotify, (int)(intptr_t)slot->value);
	id_map_deinit(&cgroups->watches);
}

static bool watch_for_creation(const char *path, uint64_t id, void *userdata)
{
	struct scan *scan = userdata;
	if (scan->n_visited++ >= SCAN_CGROUPS_MAX ||
	    !cgroup_scope_may_lie_below(scan->target->scope, path))
		return false;
	watch(scan, path, id);
	return true;
}

static bool list_threads(const char *path, uint64_t id, void *userdata)
{
	struct scan *scan = userdata;
	if (scan->n_visited++ >= SCAN_CGROUPS_MAX)
		return false;
	watch(scan, path, id);
	_cleanup_close_ int folder = cgroup_tree_open(&scan->cgroups->tree, path, "");
	const char *list = scan->cgroups->tree.is_v1 ? "tasks" : "cgroup.threads";
	if (folder < 0 || file_read(folder, list, THREAD_LIST_MAX_BYTES, &scan->text, NULL) < 0)
		return true;

	char *end = NULL;
	for (const char *at = buffer_text(&scan->text); *at; at = end) {
		long tid = strtol(at, &end, 10);
		if (end == at)
			break;
		/* A thread outside our pid namespace reads as 0. */
		if (tid > 0 && array_reserve(scan->tids, scan->capacity, scan->n_tids + 1))
			scan->tids[scan->n_tids++] = (int32_t)tid;
	}
	return true;
}

static void scan_target(struct scan *scan, struct target *target)
{
	const struct cgroup_tree *tree = &scan->cgroups->tree;
	scan->target = target;
	bool changed = cgroup_place_refresh(&target->place, tree);
	if (target->place.id == 0 && target < scan->cgroups->targets + scan->cgroups->n_fixed) {
		cgroup_tree_walk(tree, "/", watch_for_creation, scan);
		changed |= cgroup_place_refresh(&target->place, tree);
	}
	if (changed)
		closep(&target->fd);
	if (target->place.id == 0)
		return;
	if (changed)
		target->fd = cgroup_tree_open(tree, target->place.path, "");
	scan->is_cut |= !cgroup_tree_walk(tree, target->place.path, list_threads, scan);

	/* cgroupfs tells only the parent's watchers that a cgroup is removed, or made anew. */
	char parent[PATH_MAX];
	text_copy(parent, sizeof(parent), target->place.path);
	char *slash = strrchr(parent, '/');
	slash[slash == parent] = '\0';
	struct stat info;
	if (target->fd >= 0 && fstatat(target->fd, "..", &info, 0) == 0)
		watch(scan, parent, info.st_ino);
}

static void note_joiner(struct cgroups *cgroups, int32_t tid, uint64_t now_ns)
{
	cgroups->n_joiners++;
	if (cgroups->n_gaps == GAPS_MAX) {
		cgroups->gaps[GAPS_MAX - 1].tid = 0;
		cgroups->gaps[GAPS_MAX - 1].to_ns = now_ns;
		return;
	}
	cgroups->gaps[cgroups->n_gaps++] = (struct gap){
		.reason = GAP_JOINED,
		.tid = tid,
		.from_ns = cgroups->scanned_ns,
		.to_ns = now_ns,
	};
}

/* Leaves those that are neither known to be recorded nor in the kernel's filter. */
static size_t keep_joiners(const struct source_context *context, int32_t *tids, size_t n_tids)
{
	size_t n_unfiltered = task_filter_drop_recorded(context->filter, tids, n_tids);

	/* A child that has exited since it was listed has left the filter, and must stay out. */
	size_t n = 0;
	for (size_t i = 0; i < n_unfiltered; i++)
		if (getpgid(tids[i]) >= 0 || errno != ESRCH)
			tids[n++] = tids[i];
	return n;
}

static void publish_targets(const struct cgroups *cgroups)
{
	struct task_filter *filter = cgroups->context->filter;
	filter->n_cgroups = cgroups->n_targets;
	for (size_t i = 0; i < filter->n_cgroups; i++) {
		const struct target *target = &cgroups->targets[i];
		filter->cgroups[i] =
			target->fd >= 0 ? (struct filter_cgroup){ target->fd, target->place.id }
					: (struct filter_cgroup){ .fd = -1 };
	}
}

static void take_named_targets(struct cgroups *cgroups)
{
	if (!named_scopes_refresh(&cgroups->named))
		return;
	while (cgroups->n_targets > cgroups->n_fixed)
		closep(&cgroups->targets[--cgroups->n_targets].fd);
	for (size_t i = 0; i < cgroups->named.n_paths; i++) {
		struct target *target = &cgroups->targets[cgroups->n_targets++];
		text_copy(target->scope, sizeof(target->scope), cgroups->named.paths[i]);
		target->place.scope = target->scope;
		target->place.id = 0;
		target->fd = -1;
	}
}

/* Returns how many threads it added to the session. */
static int scan_once(struct cgroups *cgroups, struct error *err)
{
	take_named_targets(cgroups);
	struct scan scan = { .cgroups = cgroups };
	for (size_t i = 0; i < cgroups->n_targets && scan.n_visited <= SCAN_CGROUPS_MAX; i++)
		scan_target(&scan, &cgroups->targets[i]);
	publish_targets(cgroups);
	if (scan.is_cut || scan.n_visited > SCAN_CGROUPS_MAX)
		source_note(cgroups->context, "Its cgroups are too many or too deep: some "
					      "processes that join are not recorded.");
	drop_watches(cgroups);
	cgroups->watches = scan.watches;
	buffer_deinit(&scan.text);

	_cleanup_free_ int32_t *tids = scan.tids;
	size_t n = keep_joiners(cgroups->context, tids, scan.n_tids);
	if (n == 0)
		return 0;

	int r = source_add_tasks(cgroups->context, tids, n, err);
	if (r < 0)
		return r;
	uint64_t now_ns = clock_boot_ns();
	for (size_t i = 0; i < n && cgroups->recording; i++)
		note_joiner(cgroups, tids[i], now_ns);
	return (int)n;
}

static int scan_all(struct cgroups *cgroups, struct error *err)
{
	for (unsigned round = 0; round < SCAN_ROUNDS_MAX; round++) {
		uint64_t began_ns = clock_boot_ns();
		int r = scan_once(cgroups, err);
		if (r == 0)
			cgroups->scanned_ns = began_ns;
		if (r <= 0)
			return r;
	}
	return 0;
}

static void follow(struct cgroups *cgroups)
{
	struct error err;
	if (cgroups->recording && scan_all(cgroups, &err) < 0)
		log_limited(&cgroups->log_limit, "Session %s: following its cgroups: %s",
			    cgroups->context->name, err.text);
}

static int on_change(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	/* Which file changed does not matter, and a queue that stays full calls us again. */
	char ignored[16 * KIB];
	if (read(fd, ignored, sizeof(ignored)) > 0)
		follow(userdata);
	return 0;
}

static void on_containers_changed(struct container_listener *listener)
{
	struct cgroups *cgroups = container_of(listener, struct cgroups, listener);
	if (named_scopes_are_stale(&cgroups->named))
		follow(cgroups);
}

static void listen_for_changes(struct cgroups *cgroups)
{
	cgroups->listener.changed = on_containers_changed;
	containers_listen(containers_of(cgroups->context->daemon), &cgroups->listener);
	cgroups->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	int r = cgroups->inotify < 0
			? -errno
			: sd_event_add_io(cgroups->context->daemon->loop, &cgroups->source,
					  cgroups->inotify, EPOLLIN, on_change, cgroups);
	if (r >= 0)
		r = sd_event_source_set_ratelimit(cgroups->source, 100 * NS_PER_MS / NS_PER_US,
						  SCANS_PER_100_MS);
	if (r < 0)
		source_note(cgroups->context,
			    "Processes that join are noticed up to a second late, without "
			    "inotify: %s.",
			    strerror(-r));
}

static int cgroups_enable(void *state, struct error *err)
{
	struct cgroups *cgroups = state;
	const struct source_context *context = cgroups->context;
	cgroups->recording = context->adopted;
	cgroups->scanned_ns =
		context->adopted ? context->clock->settled_ns : context->clock->start_ns;
	listen_for_changes(cgroups);
	int r = scan_all(cgroups, err);
	if (r < 0)
		return r;
	cgroups->recording = true;

	for (size_t i = 0; i < cgroups->n_fixed && !context->adopted; i++)
		if (cgroups->targets[i].place.id == 0)
			note_missing_scope(context, &cgroups->tree, cgroups->targets[i].scope);
	return 0;
}

static void cgroups_flush(void *state)
{
	struct cgroups *cgroups = state;
	follow(cgroups);
	for (size_t i = 0; i < cgroups->n_gaps; i++)
		source_add_gap(cgroups->context, CHUNK_FTRACE, CHUNK_NO_CPU, &cgroups->gaps[i]);
	cgroups->n_gaps = 0;
}

static void cgroups_disable(void *state)
{
	struct cgroups *cgroups = state;
	follow(cgroups);
	cgroups->recording = false;
}

static void cgroups_status(void *state, struct status_notes *notes)
{
	status_count(notes, "joiners", ((struct cgroups *)state)->n_joiners);
}

static void cgroups_free(void *state, enum teardown how)
{
	struct cgroups *cgroups = state;
	cgroups->context->filter->n_cgroups = 0;
	containers_leave(containers_of(cgroups->context->daemon), &cgroups->listener);
	named_scopes_deinit(&cgroups->named);
	sd_event_source_disable_unref(cgroups->source);
	closep(&cgroups->inotify);
	id_map_deinit(&cgroups->watches);
	for (size_t i = 0; i < cgroups->n_targets; i++)
		closep(&cgroups->targets[i].fd);
	free(cgroups->targets);
	cgroup_tree_deinit(&cgroups->tree);
	free(cgroups);
}

static int add_targets(struct cgroups *cgroups, const Tracedd__SessionSpec *spec, struct error *err)
{
	if (spec_count_scopes(spec) > TASK_FILTER_CGROUPS_MAX)
		return error_say(err, -E2BIG,
				 "there are %zu units and cgroups, and the limit is %d",
				 spec_count_scopes(spec), TASK_FILTER_CGROUPS_MAX);
	size_t n = cgroups->n_fixed = spec->n_units + spec->n_cgroups;
	named_scopes_init(&cgroups->named, cgroups->context, TASK_FILTER_CGROUPS_MAX - n);
	cgroups->targets = calloc(n < spec_count_scopes(spec) ? TASK_FILTER_CGROUPS_MAX : n,
				  sizeof(struct target));
	if (!cgroups->targets)
		return error_no_memory(err);

	for (size_t i = 0; i < n; i++) {
		struct target *target = &cgroups->targets[cgroups->n_targets++];
		target->fd = -1;
		target->place.scope = target->scope;
		int r = i < spec->n_units
				? cgroup_scope_clean_unit(spec->units[i], target->scope,
							  sizeof(target->scope), err)
				: cgroup_scope_clean_path(spec->cgroups[i - spec->n_units],
							  target->scope, sizeof(target->scope),
							  err);
		if (r < 0)
			return r;
		/* Other sources ask for it before the first scan. */
		if (cgroup_place_refresh(&target->place, &cgroups->tree))
			target->fd = cgroup_tree_open(&cgroups->tree, target->place.path, "");
	}
	return 0;
}

static int cgroups_start(const struct source_context *context, void **ret_state, struct error *err)
{
	const Tracedd__SessionSpec *spec = context->spec;
	if (spec_count_scopes(spec) == 0)
		return 0;
	struct cgroups *cgroups = calloc(1, sizeof(*cgroups));
	if (!cgroups)
		return error_no_memory(err);
	cgroups->context = context;
	cgroups->inotify = -1;

	int r = spec->n_units + spec->n_cgroups
			? cgroup_tree_init(&cgroups->tree, err)
			: cgroup_tree_init_for_containers(&cgroups->tree, err);
	if (r >= 0)
		r = add_targets(cgroups, spec, err);
	if (r < 0) {
		cgroups_free(cgroups, TEARDOWN_STOP);
		return r;
	}
	publish_targets(cgroups);
	*ret_state = cgroups;
	return 0;
}

const struct source_type cgroup_follower = {
	.name = "cgroups",
	.start = cgroups_start,
	.enable = cgroups_enable,
	.flush = cgroups_flush,
	.disable = cgroups_disable,
	.status = cgroups_status,
	.free = cgroups_free,
};
