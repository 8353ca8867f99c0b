/* All that a cgroup is called: by its path, and by its runtime's files. */
#pragma once

#include "common/base/buffer.h"
#include "common/containers/container.h"

#define CGROUP_UNIT_BYTES 256
/* NAMESPACE/POD/CONTAINER */
#define CGROUP_LABEL_BYTES (POD_NAMESPACE_BYTES + POD_NAME_BYTES + CONTAINER_NAME_BYTES)

/* As in a row of the stall log. Those that do not apply, or are unknown, are NULL. */
struct cgroup_names {
	const char *unit;
	const char *container, *pod; /* the name, or else the id */
	const char *namespace, *image, *runtime;
	const char *container_id, *pod_uid;
	const char *outer; /* the host's container that this one runs inside */
};

struct cgroup_names_storage {
	struct container known;
	char unit[CGROUP_UNIT_BYTES], id[CONTAINER_ID_BYTES], outer[CONTAINER_ID_BYTES];
	char pod_uid[POD_UID_BYTES];
};

/* `packed` is the container at the path's root. It and the path may be NULL. */
struct cgroup_names cgroup_names_of(const char *path, const char *packed,
				    struct cgroup_names_storage *storage);

/* Each of these writes one label and returns it, or gives NULL where there is none. */
typedef const char *cgroup_labeller(const struct cgroup_names *names,
				    char ret[static CGROUP_LABEL_BYTES]);
cgroup_labeller cgroup_names_unit;
/* "web", or in a pod "shop/web-1/app". */
cgroup_labeller cgroup_names_container;
/* "shop/web-1" */
cgroup_labeller cgroup_names_pod;
/* What an operator calls it: its container or pod where that has a name, or else its unit. */
cgroup_labeller cgroup_names_owner;

/* Whether it has the name of a container or a pod, and not just an id. */
bool cgroup_names_are_known(const struct cgroup_names *names);
/* Of those that are known: "container web", "pod shop/web-1" or "container app of pod ...". */
void cgroup_names_put_place(const struct cgroup_names *names, struct buffer *out);

/* Whether what a user typed, which may be a glob, means this unit, container or pod. */
bool cgroup_names_have_unit(const struct cgroup_names *names, const char *typed);
bool cgroup_names_have_container(const struct cgroup_names *names, const char *typed);
bool cgroup_names_have_pod(const struct cgroup_names *names, const char *typed);

/* Whether a glob fits the text, or is that very text: names hold brackets of their own. */
bool name_fits(const char *glob, const char *text);
