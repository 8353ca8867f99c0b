/* runq: and blocked: rules, measured by long_waits.bpf.c. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "common/base/quantity.h"
#include "daemon/bpf/module.h"
#include "daemon/cgroups/tree.h"
#include "daemon/triggers/long_waits.h"
#include "daemon/triggers/watcher.h"

static_assert(LONG_WAIT_RULES_MAX == RULES_MAX, "the program has room for every rule");

extern const struct bpf_image long_waits_bpf;

struct wait_watcher {
	struct watch_host *host;
	const struct rule *rules[RULES_MAX];
	size_t n_rules;

	struct cgroup_tree tree;
	struct cgroup_place *places[RULES_MAX]; /* of the scoped rules */

	struct bpf_module *module;
	struct ring_buffer *reports;
	uint64_t n_overflowed;
};

static int on_report(void *userdata, void *bytes, size_t size)
{
	struct wait_watcher *watcher = userdata;
	const struct long_wait *report = bytes;
	const struct source_context *context = watcher->host->context;
	assert(size == sizeof(*report) && report->rule < watcher->n_rules);
	if (context->filter->is_narrowed && !task_filter_has(context->filter, report->tid))
		return 0;

	const struct rule *rule = watcher->rules[report->rule];
	struct firing firing = firing_of(rule, report->ts_ns);
	firing.value_ns = report->length_ns;
	firing.tid = report->tid;
	firing.pid = report->pid;
	memcpy(firing.comm, report->comm, sizeof(firing.comm) - 1);
	snprintf(firing.detail, sizeof(firing.detail), "%s for %s%s",
		 rule->kind == RULE_RUNQ ? "waited for a CPU" : "slept uninterruptibly",
		 format_time(report->length_ns).text,
		 report->goes_on ? ", and was still stuck" : "");
	watcher->host->fire(watcher->host, &firing);
	return 0;
}

static void follow_scopes(struct wait_watcher *watcher)
{
	int map = bpf_module_map_fd(watcher->module, "scopes");
	for (uint32_t i = 0; i < watcher->n_rules; i++) {
		struct cgroup_place *place = watcher->places[i];
		if (place && cgroup_place_refresh(place, &watcher->tree))
			bpf_map_update_elem(map, &i, &place->id, BPF_ANY);
	}
}

static void wait_watcher_poll(void *state)
{
	struct wait_watcher *watcher = state;
	follow_scopes(watcher);
	bpf_module_iterate(watcher->module, "waits_scan");
	ring_buffer__consume(watcher->reports);

	uint32_t zero = 0;
	uint64_t n = 0;
	if (bpf_map_lookup_elem(bpf_module_map_fd(watcher->module, "overflow"), &zero, &n) == 0) {
		watcher->host->overflow(watcher->host, n - watcher->n_overflowed);
		watcher->n_overflowed = n;
	}
}

static int add_rule(struct wait_watcher *watcher, const struct rule *rule,
		    struct long_wait_settings *settings, struct error *err)
{
	size_t i = watcher->n_rules++;
	watcher->rules[i] = rule;
	settings->n_rules = watcher->n_rules;
	settings->shortest_ns = MIN(settings->shortest_ns, rule->threshold_ns);
	settings->rules[i].threshold_ns = rule->threshold_ns;
	settings->rules[i].kind = rule->kind == RULE_RUNQ ? WAIT_RUNNABLE : WAIT_BLOCKED;
	if (!rule->scope[0])
		return 0;

	settings->rules[i].is_scoped = true;
	watcher->places[i] = calloc(1, sizeof(struct cgroup_place));
	if (!watcher->places[i])
		return error_no_memory(err);
	watcher->places[i]->scope = rule->scope;
	return watcher->tree.mount ? 0 : cgroup_tree_init(&watcher->tree, err);
}

static int wait_watcher_start(struct watch_host *host, const struct rule *const *rules,
			      size_t n_rules, void **ret_state, struct error *err)
{
	struct wait_watcher *watcher = *ret_state = calloc(1, sizeof(*watcher));
	if (!watcher)
		return error_no_memory(err);
	watcher->host = host;

	struct long_wait_settings settings = { .shortest_ns = UINT64_MAX };
	for (size_t i = 0; i < n_rules; i++) {
		int r = add_rule(watcher, rules[i], &settings, err);
		if (r < 0)
			return r;
	}

	unsigned n_cpus = cpu_set_count(&host->context->daemon->possible_cpus);
	int r = source_charge(host->context, WAIT_TABLE_BYTES(n_cpus) + LONG_WAIT_RING_BYTES,
			      "the table of waiting threads", err);
	if (r < 0)
		return r;
	r = bpf_module_open(&long_waits_bpf, &settings, sizeof(settings), &watcher->module, err);
	if (r < 0)
		return r;
	bpf_map__set_max_entries(bpf_module_map(watcher->module, "waits"),
				 WAIT_TABLE_ENTRIES(n_cpus));
	r = bpf_module_load(watcher->module, err);
	if (r < 0)
		return r;

	watcher->reports = ring_buffer__new(bpf_module_map_fd(watcher->module, "reports"),
					    on_report, watcher, NULL);
	if (!watcher->reports)
		return error_set(err, -errno, "mapping the BPF program's ring");
	follow_scopes(watcher);
	return bpf_module_attach(watcher->module, err);
}

static void wait_watcher_free(void *state)
{
	struct wait_watcher *watcher = state;
	ring_buffer__free(watcher->reports);
	bpf_module_free(watcher->module);
	array_foreach(place, watcher->places)
		free(*place);
	cgroup_tree_deinit(&watcher->tree);
	free(watcher);
}

const struct watcher_type wait_watcher = {
	.takes_many = true,
	.start = wait_watcher_start,
	.poll = wait_watcher_poll,
	.free = wait_watcher_free,
};
