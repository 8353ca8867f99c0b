/* Trigger firings, as both `info` and `list` show them. */
#pragma once

#include "common/base/json.h"
#include "common/containers/cgroup_path.h"
#include "protos/records.pb-c.h"

/* Writes the array "firings". */
void firings_put_json(struct json *json, Tracedd__Firing *const *firings, size_t n_firings);

/* Its victim's container, pod or unit; or "". */
static inline const char *firing_owner(const Tracedd__Firing *firing)
{
	bool has_name = *firing->victim_container && !container_id_is_hex(firing->victim_container);
	return has_name		      ? firing->victim_container
	       : *firing->victim_unit ? firing->victim_unit
				      : firing->victim_pod;
}
