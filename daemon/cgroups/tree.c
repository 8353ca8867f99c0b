#include "daemon/cgroups/tree.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/control/cgroup_scope.h"

/* The owner of a delegated cgroup decides how much lies below it. */
#define WALK_DEPTH_MAX 32
#define WALK_CGROUPS_MAX 65536

struct walk {
	const struct cgroup_tree *tree;
	cgroup_visitor *visit;
	void *userdata;
	size_t n_visited;
	bool too_deep;
	char path[PATH_MAX];
};

int cgroup_tree_init(struct cgroup_tree *tree, struct error *err)
{
	static const char *const mounts[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
	array_foreach(mount, mounts) {
		_cleanup_close_ int fd = open(*mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		struct statfs system;
		if (fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC) {
			*tree = (struct cgroup_tree){ .mount = *mount, .fd = take_fd(fd) };
			return 0;
		}
	}
	return error_say(
		err, -EOPNOTSUPP,
		"units and cgroups need cgroup v2, which is not mounted on /sys/fs/cgroup; "
		"boot with systemd.unified_cgroup_hierarchy=1");
}

int cgroup_tree_init_for_containers(struct cgroup_tree *tree, struct error *err)
{
	_cleanup_close_ int fd = open(CGROUP_V1_MOUNT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;
	if (fd < 0 || fstatfs(fd, &system) < 0 || system.f_type != CGROUP_SUPER_MAGIC)
		return cgroup_tree_init(tree, err);
	*tree = (struct cgroup_tree){ .mount = CGROUP_V1_MOUNT, .fd = take_fd(fd), .is_v1 = true };
	return 0;
}

void cgroup_tree_deinit(struct cgroup_tree *tree)
{
	if (tree->mount)
		closep(&tree->fd);
	tree->mount = NULL;
}

static const char *relative(const char *path)
{
	return path[1] ? path + 1 : ".";
}

int cgroup_tree_open(const struct cgroup_tree *tree, const char *path, const char *file)
{
	char full[PATH_MAX];
	if (snprintf(full, sizeof(full), "%s/%s", relative(path), file) >= (int)sizeof(full))
		return -ENAMETOOLONG;
	int fd = openat(tree->fd, full, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static bool stat_cgroup(const struct cgroup_tree *tree, const char *path, struct stat *ret)
{
	return fstatat(tree->fd, relative(path), ret, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISDIR(ret->st_mode);
}

static void walk_from(struct walk *walk, unsigned depth)
{
	struct stat info;
	if (walk->n_visited++ >= WALK_CGROUPS_MAX || !stat_cgroup(walk->tree, walk->path, &info) ||
	    !walk->visit(walk->path, info.st_ino, walk->userdata))
		return;
	/* Most cgroups have dozens of files and no child, which the link count tells. */
	if (!stat_cgroup(walk->tree, walk->path, &info) || info.st_nlink <= 2)
		return;
	if (depth == WALK_DEPTH_MAX) {
		walk->too_deep = true;
		return;
	}

	_cleanup_(closedirp) DIR *folder = file_open_dir(walk->tree->fd, relative(walk->path));
	size_t length = walk->path[1] ? strlen(walk->path) : 0;
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		if (entry->d_type != DT_DIR || text_equal(entry->d_name, ".") ||
		    text_equal(entry->d_name, ".."))
			continue;
		size_t room = sizeof(walk->path) - length;
		if ((size_t)snprintf(walk->path + length, room, "/%s", entry->d_name) < room)
			walk_from(walk, depth + 1);
	}
}

bool cgroup_tree_walk(const struct cgroup_tree *tree, const char *path, cgroup_visitor *visit,
		      void *userdata)
{
	struct walk walk = { .tree = tree, .visit = visit, .userdata = userdata };
	text_copy(walk.path, sizeof(walk.path), path);
	walk_from(&walk, 0);
	return !walk.too_deep && walk.n_visited <= WALK_CGROUPS_MAX;
}

static bool look_for_place(const char *path, uint64_t id, void *userdata)
{
	struct cgroup_place *place = userdata;
	if (place->id == 0 && cgroup_scope_is(place->scope, path)) {
		text_copy(place->path, sizeof(place->path), path);
		place->id = id;
	}
	return place->id == 0 && cgroup_scope_may_lie_below(place->scope, path);
}

bool cgroup_place_refresh(struct cgroup_place *place, const struct cgroup_tree *tree)
{
	uint64_t old_id = place->id;
	struct stat info;
	if (old_id != 0 && stat_cgroup(tree, place->path, &info) && info.st_ino == old_id)
		return false;

	place->id = 0;
	cgroup_tree_walk(tree, place->scope[0] == '/' ? place->scope : "/", look_for_place, place);
	return place->id != old_id;
}
