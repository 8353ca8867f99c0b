/* What a runtime's files say of a container. Those files are not trusted. */
#pragma once

#include "common/containers/cgroup_path.h"

#define CONTAINER_NAME_BYTES 128
#define CONTAINER_IMAGE_BYTES 256
#define POD_NAME_BYTES 256
#define POD_NAMESPACE_BYTES 64
#define CONTAINER_RUNTIME_BYTES 16

#define RUNTIME_CONTAINERD "containerd"
#define RUNTIME_CRIO "cri-o"
#define RUNTIME_DOCKER "docker"
#define RUNTIME_PODMAN "podman"

/* Each is "" where it is unknown, and otherwise printable ASCII with no space. */
struct container {
	char name[CONTAINER_NAME_BYTES];
	char image[CONTAINER_IMAGE_BYTES];
	char pod[POD_NAME_BYTES];
	char namespace[POD_NAMESPACE_BYTES];
	char runtime[CONTAINER_RUNTIME_BYTES];
};

/*
 * Fills an empty member. A text that is NULL, too long or of other bytes is ignored, since a part
 * of a name could be another's. Only an image may hold a slash.
 */
#define container_offer(container, member, text) \
	container_offer_text(container, (container)->member, sizeof((container)->member), text)
void container_offer_text(struct container *container, char *member, size_t member_bytes,
			  const char *text);

static inline bool container_is_known(const struct container *container)
{
	return *container->name || *container->pod;
}

/* As one short string, which is how tables keep it. */
struct packed_container {
	char text[sizeof(struct container)];
};

struct packed_container container_pack(const struct container *container);
/* NULL gives an empty one. */
void container_unpack(const char *packed, struct container *ret);

/* Whether a packed container, or NULL, has its own name. */
static inline bool container_packed_has_name(const char *packed)
{
	return packed && *packed != ' ';
}
