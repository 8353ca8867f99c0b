#include "client/commands/firings.h"

void firings_put_json(struct json *json, Tracedd__Firing *const *firings, size_t n_firings)
{
	json_array(json, "firings");
	for (size_t i = 0; i < n_firings; i++) {
		const Tracedd__Firing *firing = firings[i];
		json_object(json, NULL);
		json_uint(json, "ts_ns", firing->ts_ns);
		json_string(json, "rule", firing->rule);
		json_string(json, "detail", firing->detail);
		json_uint(json, "value_ns", firing->value_ns);
		json_int(json, "victim_tid", firing->victim_tid);
		json_int(json, "victim_pid", firing->victim_pid);
		json_string(json, "victim_comm", firing->victim_comm);
		json_string(json, "victim_unit", firing->victim_unit);
		json_string(json, "victim_container", firing->victim_container);
		json_string(json, "victim_pod", firing->victim_pod);
		json_string(json, "span_id", firing->span_id);
		json_object_end(json);
	}
	json_array_end(json);
}
