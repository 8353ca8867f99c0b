/* Undoing what a container's namespaces hide of the host. Call these before any thread starts. */
#pragma once

#include "common/base/error.h"

/* From then on, /proc gives the paths of cgroups as the host and the kernel's events do. */
_must_check_ int container_join_host_cgroups(struct error *err);

/* From then on, uname() gives this name, to this process and its children alone. */
_must_check_ int container_take_host_name(const char *name, struct error *err);
