#include "daemon/stall_log/container_totals.h"

#include "common/base/text.h"
#include "daemon/core/exposition.h"

struct container_series {
	struct {
		char namespace[POD_NAMESPACE_BYTES], pod[POD_NAME_BYTES];
		char container[CONTAINER_NAME_BYTES], mechanism[MECHANISM_BYTES];
	} key;
	uint64_t n_stalls, total_ns;
};

void container_totals_deinit(struct container_totals *totals)
{
	free(totals->series);
	*totals = (struct container_totals){ 0 };
}

void container_totals_add(struct container_totals *totals, const struct cgroup_names *names,
			  const char *mechanism, uint64_t n_stalls, uint64_t total_ns)
{
	if ((!names->container && !names->pod) ||
	    !array_reserve(totals->series, totals->capacity, totals->n_series + 1))
		return;
	struct container_series own = { 0 };
	text_copy(own.key.namespace, sizeof(own.key.namespace), names->namespace ?: "");
	text_copy(own.key.pod, sizeof(own.key.pod), names->pod ?: "");
	text_copy(own.key.container, sizeof(own.key.container), names->container ?: "");
	text_copy(own.key.mechanism, sizeof(own.key.mechanism), mechanism);

	size_t at = 0;
	while (at < totals->n_series &&
	       memcmp(&totals->series[at].key, &own.key, sizeof(own.key)) != 0)
		at++;
	if (at < totals->n_series)
		own = totals->series[at];
	else if (at == CONTAINER_SERIES_MAX)
		at = 0;
	else
		totals->n_series++;
	memmove(totals->series + at, totals->series + at + 1,
		(totals->n_series - at - 1) * sizeof(own));
	own.n_stalls += n_stalls;
	own.total_ns += total_ns;
	totals->series[totals->n_series - 1] = own;
}

static void expose(const struct container_totals *totals, const char *name, const char *help,
		   bool in_seconds, struct buffer *out)
{
	exposition_family(out, name, help);
	for (size_t i = 0; i < totals->n_series; i++) {
		const struct container_series *series = &totals->series[i];
		exposition_sample(out, name,
				  LABELS("namespace", series->key.namespace, "pod", series->key.pod,
					 "container", series->key.container, "mechanism",
					 series->key.mechanism),
				  in_seconds ? (double)series->total_ns / NS_PER_S
					     : (double)series->n_stalls);
	}
}

void container_totals_expose(const struct container_totals *totals, struct buffer *out)
{
	expose(totals, "tracedd_container_stalls_total",
	       "Stalls in the stall log whose victim was in a container or a pod.", false, out);
	expose(totals, "tracedd_container_stall_seconds_total", "How long those stalls lasted.",
	       true, out);
}
