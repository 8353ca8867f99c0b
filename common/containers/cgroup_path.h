/*
 * What the names that systemd and the container runtimes give to cgroups say. A path may be NULL.
 * Nothing here touches the system.
 */
#pragma once

#include <sys/types.h>

#include "common/base/macros.h"

#define CONTAINER_ID_DIGITS 64
#define CONTAINER_SHORT_ID_DIGITS 12
#define CONTAINER_ID_BYTES 128
#define POD_UID_BYTES 64

/*
 * Each gives false, and "", where the path names none. A unit that is not the host's has its
 * container in front, as in "web1/nginx.service". Of nested containers, the innermost counts.
 */
bool cgroup_path_unit(const char *path, char *ret, size_t ret_bytes);
bool cgroup_path_container(const char *path, char *ret, size_t ret_bytes);
bool cgroup_path_pod(const char *path, char *ret, size_t ret_bytes);

bool container_id_is_hex(const char *id);

enum cgroup_root_kind {
	ROOT_NONE,
	ROOT_POD, /* a pod, outside its containers */
	ROOT_POSSIBLE, /* only containerd's files can tell whether it is a container */
	ROOT_CONTAINER, /* with a hex id */
	ROOT_MACHINE, /* a system container, whose id is its name */
};

/* The start of a path that the host's runtimes may have names for. All below it shares them. */
struct cgroup_root {
	enum cgroup_root_kind kind;
	size_t length;
	size_t pod_length; /* of the pod's own path, or 0 */
	uid_t user; /* whose service manager it lies in; 0 for the system's */
	char id[CONTAINER_ID_BYTES]; /* the container's id, the pod's UID, or the folder's name */
};

struct cgroup_root cgroup_path_root(const char *path);

static inline bool cgroup_path_is_in_container(const char *path)
{
	return cgroup_path_root(path).kind >= ROOT_CONTAINER;
}
