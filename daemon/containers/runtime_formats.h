/*
 * The formats of the runtimes' files. Each function takes bytes that anyone may have written, and
 * fills in those members of `to` that are still empty.
 */
#pragma once

#include <limits.h>

#include "common/containers/container.h"

/* json-c takes about 1 KiB for an object, so the size alone is no limit on memory. */
#define RUNTIME_FILE_MAX_BYTES (4 * MIB)
#define RUNTIME_JSON_OBJECTS_MAX 16384
#define RUNTIME_JSON_VALUES_MAX 131072

/* What a bundle says beside names. Each is "" if it does not. */
struct bundle_places {
	char cgroup[PATH_MAX];
	char docker_folder[PATH_MAX]; /* where dockerd keeps this container's own files */
};

/* An OCI bundle's config.json, as containerd writes it. False if it is none. */
bool runtime_parse_bundle(const char *text, size_t size, struct container *to,
			  struct bundle_places *ret);
/* The same, as CRI-O writes it. */
bool runtime_parse_crio(const char *text, size_t size, struct container *to);
/* Whether a bundle's cgroup, which may be SLICE:PREFIX:NAME, is the one at this path. */
bool runtime_cgroup_is(const char *bundle_cgroup, const char *path);

/* Docker's config.v2.json. */
void runtime_parse_docker(const char *text, size_t size, struct container *to);
/* Its daemon.json. False unless that moves the data to an absolute path. */
bool runtime_parse_docker_root(const char *text, size_t size, char ret[static PATH_MAX]);

/* Podman's containers.json, which lists them all. */
void runtime_parse_podman(const char *text, size_t size, const char *id, struct container *to);
/* Its storage.conf, as a string; as for Docker's daemon.json. */
bool runtime_parse_podman_root(const char *text, char ret[static PATH_MAX]);

/* The name of a link in /var/log/containers, and of a folder in /var/log/pods. */
bool runtime_parse_log_link(const char *name, const char *id, struct container *to);
bool runtime_parse_log_folder(const char *name, const char *pod_uid, struct container *to);
