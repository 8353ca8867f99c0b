#include "daemon/containers/cgroup_watch.h"

#include <sys/inotify.h>

#include "common/base/id_map.h"
#include "common/base/text.h"
#include "common/containers/cgroup_path.h"
#include "daemon/cgroups/tree.h"

struct cgroup_watch {
	struct cgroup_tree tree;
	int inotify;
	struct id_map paths; /* by watch descriptor */
	size_t n_of_users;
	bool has_surveyed;
	struct buffer *out;
};

int cgroup_watch_new(struct cgroup_watch **ret, struct error *err)
{
	struct cgroup_watch *watch = calloc(1, sizeof(*watch));
	if (!watch)
		return error_no_memory(err);
	watch->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	int r = watch->inotify < 0 ? error_set(err, -errno, "starting inotify")
				   : cgroup_tree_init_for_containers(&watch->tree, err);
	if (r < 0) {
		cgroup_watch_free(watch);
		return r;
	}
	*ret = watch;
	return 0;
}

static void drop_all(struct cgroup_watch *watch)
{
	id_map_foreach(slot, &watch->paths) {
		inotify_rm_watch(watch->inotify, (int)slot->id);
		free(slot->value);
	}
	id_map_deinit(&watch->paths);
	watch->n_of_users = 0;
}

void cgroup_watch_free(struct cgroup_watch *watch)
{
	if (!watch)
		return;
	drop_all(watch);
	closep(&watch->inotify);
	cgroup_tree_deinit(&watch->tree);
	free(watch);
}

int cgroup_watch_fd(const struct cgroup_watch *watch)
{
	return watch->inotify;
}

static struct cgroup_root tell(struct cgroup_watch *watch, enum cgroup_change change,
			       const char *path)
{
	struct cgroup_root root = cgroup_path_root(path);
	if (root.kind && !path[root.length]) {
		buffer_printf(watch->out, "%c%s", change, path);
		buffer_put(watch->out, "", 1);
	}
	return root;
}

static void add_watch(struct cgroup_watch *watch, const char *path, bool is_users)
{
	if (watch->paths.n_used >= CGROUP_WATCHES_MAX ||
	    (is_users && watch->n_of_users >= CGROUP_USER_WATCHES_MAX))
		return;
	char full[PATH_MAX + 64];
	snprintf(full, sizeof(full), "%s%s", watch->tree.mount, path);
	int descriptor =
		inotify_add_watch(watch->inotify, full, IN_CREATE | IN_DELETE | IN_ONLYDIR);
	if (descriptor < 0 || id_map_get(&watch->paths, (uint64_t)descriptor))
		return;

	char *copy = strdup(path);
	if (copy && id_map_put(&watch->paths, (uint64_t)descriptor, copy)) {
		watch->n_of_users += is_users;
	} else {
		free(copy);
		inotify_rm_watch(watch->inotify, descriptor);
	}
}

/* The walk lists a cgroup's children after this has watched it, so none is missed. */
static bool see(const char *path, uint64_t id, void *userdata)
{
	struct cgroup_root root = tell(userdata, CGROUP_CAME, path);
	if (root.kind >= ROOT_CONTAINER || text_ends_with(path, ".mount") ||
	    text_ends_with(path, ".socket"))
		return false;
	add_watch(userdata, path, root.user);
	return true;
}

/* cgroupfs tells only the parent's watchers that a cgroup is removed. */
static void forget(struct cgroup_watch *watch, const char *path)
{
	struct cgroup_root root = tell(watch, CGROUP_WENT, path);
	id_map_foreach(slot, &watch->paths) {
		if (!text_equal(slot->value, path))
			continue;
		inotify_rm_watch(watch->inotify, (int)slot->id);
		free(id_map_remove(&watch->paths, slot->id));
		watch->n_of_users -= root.user != 0;
		return;
	}
}

static void take_event(struct cgroup_watch *watch, const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW)
		watch->has_surveyed = false;
	const char *parent = id_map_get(&watch->paths, (uint64_t)event->wd);
	if (!parent || !(event->mask & IN_ISDIR) || event->len == 0)
		return;

	char path[PATH_MAX];
	if (snprintf(path, sizeof(path), "%s/%s", parent[1] ? parent : "", event->name) >= PATH_MAX)
		return;
	/* One that has gone again may still have its files. */
	if (event->mask & IN_CREATE && cgroup_path_is_in_container(path))
		tell(watch, CGROUP_CAME, path);
	else if (event->mask & IN_CREATE)
		cgroup_tree_walk(&watch->tree, path, see, watch);
	else if (event->mask & IN_DELETE)
		forget(watch, path);
}

void cgroup_watch_read(struct cgroup_watch *watch, struct buffer *out)
{
	watch->out = out;
	_Alignas(struct inotify_event) char events[16 * KIB];
	ssize_t size = read(watch->inotify, events, sizeof(events));
	for (const char *at = events; size > 0 && at < events + size;) {
		const struct inotify_event *event = (const void *)at;
		take_event(watch, event);
		at += sizeof(*event) + event->len;
	}
	if (watch->has_surveyed)
		return;

	watch->has_surveyed = true;
	drop_all(watch);
	buffer_put(out, (char[]){ CGROUP_ALL_WENT, '\0' }, 2);
	cgroup_tree_walk(&watch->tree, "/", see, watch);
}
