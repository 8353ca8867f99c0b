#include "client/model/names_json.h"

void names_put_json(const struct cgroup_names *names, int32_t container_pid, struct json *json)
{
	json_string(json, "unit", names->unit);
	if (!names->container && !names->pod)
		return;
	json_string(json, "container", names->container);
	json_string(json, "pod", names->pod);
	json_string(json, "namespace", names->namespace);
	json_string(json, "container_id", names->container_id);
	json_string(json, "image", names->image);
	if (container_pid)
		json_int(json, "container_pid", container_pid);
	else
		json_null(json, "container_pid");
}
