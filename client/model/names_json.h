/* The keys that say where a thread belongs, the same in every command's JSON. */
#pragma once

#include "common/base/json.h"
#include "common/containers/cgroup_names.h"

/* Always "unit". In a container or a pod also its names, and "container_pid" unless that is 0. */
void names_put_json(const struct cgroup_names *names, int32_t container_pid, struct json *json);
