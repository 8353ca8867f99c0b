#include "daemon/containers/runtimes.h"

#include "common/base/text.h"
#include "daemon/containers/runtime_formats.h"

/* Of one folder: containerd's namespaces, and the kubelet's logs. */
#define NAMESPACES_MAX 64
#define LOG_ENTRIES_MAX 65536

#define TASKS "/io.containerd.runtime.v2.task"
#define CONTAINERS_STORAGE "/var/lib/containers/storage"
#define CONTAINERS_RUN "/run/containers/storage"

/* containerd's own, and those of k3s and RKE2, k0s, MicroK8s and dockerd. */
static const char *const task_folders[] = {
	"/run/containerd" TASKS,
	"/run/k3s/containerd" TASKS,
	"/run/k0s/containerd" TASKS,
	"/var/snap/microk8s/common/run/containerd" TASKS,
	"/run/docker/containerd/daemon" TASKS,
};

static const char *const storage_drivers[] = { "overlay", "btrfs", "zfs", "vfs" };

struct search {
	struct host_files *files;
	const char *path;
	struct cgroup_root root;
	struct container *found;
};

static bool credit(const struct search *search, const char *runtime)
{
	if (*search->found->name)
		container_offer(search->found, runtime, runtime);
	return *search->found->name;
}

static bool try_docker_folder(const struct search *search, const char *folder)
{
	const char *text = host_files_read(search->files, "%s/config.v2.json", folder);
	if (text)
		runtime_parse_docker(text, search->files->text.size, search->found);
	return credit(search, RUNTIME_DOCKER);
}

static bool try_docker_root(const struct search *search, const char *home, const char *root)
{
	char folder[PATH_MAX];
	snprintf(folder, sizeof(folder), "%s%s/containers/%s", home, root, search->root.id);
	return try_docker_folder(search, folder);
}

static bool try_docker_settings(const struct search *search, const char *home, const char *file)
{
	char root[PATH_MAX];
	const char *text = host_files_read(search->files, "%s%s", home, file);
	return text && runtime_parse_docker_root(text, search->files->text.size, root) &&
	       try_docker_root(search, "", root);
}

/* The containers of `podman run --rm` are in a list of their own. */
static bool try_podman_root(const struct search *search, const char *home, const char *root)
{
	static const char *const lists[] = { "volatile-containers.json", "containers.json" };
	array_foreach(driver, storage_drivers) {
		array_foreach(list, lists) {
			const char *text = host_files_read(search->files, "%s%s/%s-containers/%s",
							   home, root, *driver, *list);
			if (text)
				runtime_parse_podman(text, search->files->text.size,
						     search->root.id, search->found);
			if (credit(search, RUNTIME_PODMAN))
				return true;
		}
	}
	return false;
}

static bool try_podman_settings(const struct search *search, const char *home, const char *file)
{
	char root[PATH_MAX];
	const char *text = host_files_read(search->files, "%s%s", home, file);
	return text && runtime_parse_podman_root(text, root) && try_podman_root(search, "", root);
}

static bool try_crio(const struct search *search)
{
	array_foreach(driver, storage_drivers) {
		const char *text = host_files_read(
			search->files, CONTAINERS_RUN "/%s-containers/%s/userdata/config.json",
			*driver, search->root.id);
		if (text && runtime_parse_crio(text, search->files->text.size, search->found))
			return credit(search, RUNTIME_CRIO);
	}
	return false;
}

/* A container of `ctr` has no name but its id, and only the bundle says whose cgroup this is. */
static bool try_bundle(const struct search *search, const char *folder, const char *namespace,
		       const char *id)
{
	struct container said = { 0 };
	struct bundle_places places;
	const char *text =
		host_files_read(search->files, "%s/%s/%s/config.json", folder, namespace, id);
	if (!text || !runtime_parse_bundle(text, search->files->text.size, &said, &places))
		return false;
	if (text_equal(namespace, "moby"))
		return text_ends_with(places.docker_folder, id) &&
		       try_docker_folder(search, places.docker_folder);

	if (search->root.kind == ROOT_POSSIBLE) {
		char usual[PATH_MAX];
		snprintf(usual, sizeof(usual), "/%s/%s", namespace, id);
		if (!runtime_cgroup_is(*places.cgroup ? places.cgroup : usual, search->path))
			return false;
		container_offer(&said, name, id);
	}
	*search->found = said;
	return credit(search, RUNTIME_CONTAINERD);
}

static bool try_namespace(const struct search *search, const char *folder, const char *namespace)
{
	char id[CONTAINER_ID_BYTES];
	text_copy(id, sizeof(id), search->root.id);
	if (!text_ends_with(id, ".scope"))
		return try_bundle(search, folder, namespace, id);

	/* In PREFIX-NAME.scope, both parts may hold dashes. */
	id[strlen(id) - strlen(".scope")] = '\0';
	for (const char *dash = id; (dash = strchr(dash, '-'));)
		if (try_bundle(search, folder, namespace, ++dash))
			return true;
	return false;
}

static bool try_containerd(const struct search *search)
{
	array_foreach(folder, task_folders) {
		_cleanup_(closedirp) DIR *namespaces = host_files_list(search->files, *folder);
		struct dirent *entry;
		for (size_t n = 0;
		     namespaces && n < NAMESPACES_MAX && (entry = readdir(namespaces)); n++)
			if (entry->d_name[0] != '.' &&
			    try_namespace(search, *folder, entry->d_name))
				return true;
	}
	return false;
}

static bool try_logs(const struct search *search, const char *folder, const char *id,
		     bool (*parse)(const char *name, const char *id, struct container *to))
{
	_cleanup_(closedirp) DIR *logs = host_files_list(search->files, folder);
	struct dirent *entry;
	for (size_t n = 0; logs && n < LOG_ENTRIES_MAX && (entry = readdir(logs)); n++)
		if (parse(entry->d_name, id, search->found))
			return true;
	return false;
}

static bool is_podmans(const struct search *search)
{
	return text_after(strrchr(search->path, '/'), "/libpod-");
}

/* A user chooses the ids below their own manager, so those are never looked up in root's files. */
static bool look_in_home(const struct search *search)
{
	char home[PATH_MAX];
	if (search->root.kind != ROOT_CONTAINER || !host_files_find_home(search->files, home))
		return false;
	if (is_podmans(search))
		return try_podman_root(search, home, "/.local/share/containers/storage") ||
		       try_podman_settings(search, home, "/.config/containers/storage.conf");
	return try_docker_root(search, home, "/.local/share/docker") ||
	       try_docker_settings(search, home, "/.config/docker/daemon.json");
}

static bool look_in_system(const struct search *search)
{
	if (search->root.kind != ROOT_CONTAINER)
		return search->root.kind == ROOT_POSSIBLE && try_containerd(search);
	if (is_podmans(search))
		return try_podman_root(search, "", CONTAINERS_STORAGE) ||
		       try_podman_root(search, "", CONTAINERS_RUN) ||
		       try_podman_settings(search, "", "/etc/containers/storage.conf");
	return try_docker_root(search, "", "/var/lib/docker") || try_containerd(search) ||
	       try_crio(search) || try_docker_settings(search, "", "/etc/docker/daemon.json");
}

/* The kubelet's logs serve every runtime, but a container's link appears only after its start. */
static void look_in_logs(const struct search *search)
{
	const struct container *found = search->found;
	char uid[POD_UID_BYTES];
	if (search->root.kind == ROOT_CONTAINER && !(*found->name && *found->pod))
		try_logs(search, "/var/log/containers", search->root.id, runtime_parse_log_link);
	if (!(*found->pod && *found->namespace) && cgroup_path_pod(search->path, uid, sizeof(uid)))
		try_logs(search, "/var/log/pods", uid, runtime_parse_log_folder);
}

void runtimes_look_up(struct host_files *files, const char *path, struct container *ret)
{
	*ret = (struct container){ 0 };
	struct search search = { files, path, cgroup_path_root(path), ret };
	if (search.root.user)
		look_in_home(&search);
	else
		look_in_system(&search);

	bool may_be_pod = search.root.pod_length && !search.root.user;
	if (may_be_pod)
		look_in_logs(&search);
	if (!may_be_pod || !*ret->pod || !*ret->namespace)
		ret->pod[0] = ret->namespace[0] = '\0';
}
