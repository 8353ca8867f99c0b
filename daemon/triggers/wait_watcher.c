/* runq: and blocked: rules, measured by the scheduler's BPF programs. */
#include "common/base/quantity.h"
#include "daemon/bpf/long_waits.h"
#include "daemon/cgroups/tree.h"
#include "daemon/triggers/watcher.h"

struct wait_watcher {
	struct watch_host *host;
	const struct rule *rules[RULES_MAX];
	size_t n_rules;

	struct cgroup_tree tree;
	struct cgroup_place *places[RULES_MAX]; /* of the scoped rules */
	struct long_wait_watch *watches[RULES_MAX];
};

static void fire(struct wait_watcher *watcher, const struct rule *rule,
		 const struct long_wait *report)
{
	const struct source_context *context = watcher->host->context;
	if (!task_filter_has(context->filter, report->tid) ||
	    (cgroup_scope_is_named(rule->scope) &&
	     !watch_scope_has_thread(watcher->host, rule, report->tid, report->ts_ns)))
		return;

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
}

static void follow_scopes(struct wait_watcher *watcher)
{
	for (size_t i = 0; i < watcher->n_rules; i++) {
		struct cgroup_place *place = watcher->places[i];
		if (place && cgroup_place_refresh(place, &watcher->tree))
			long_wait_watch_set_cgroup(watcher->watches[i], place->id);
	}
}

/* The rules' reports go out in the order of time, since the first one begins the cooldown. */
static void wait_watcher_poll(void *state)
{
	struct wait_watcher *watcher = state;
	follow_scopes(watcher);
	long_waits_collect(watcher->host->context->daemon->sched);

	struct long_wait_batch batches[RULES_MAX];
	uint64_t n_overflowed = 0;
	for (size_t i = 0; i < watcher->n_rules; i++) {
		batches[i] = long_wait_watch_take(watcher->watches[i]);
		n_overflowed += batches[i].n_overflowed;
	}
	for (;;) {
		struct long_wait_batch *first = NULL;
		for (struct long_wait_batch *at = batches; at < batches + watcher->n_rules; at++)
			if (at->n_reports && (!first || at->reports->ts_ns < first->reports->ts_ns))
				first = at;
		if (!first)
			break;
		fire(watcher, watcher->rules[first - batches], first->reports++);
		first->n_reports--;
	}
	watcher->host->overflow(watcher->host, n_overflowed);
}

static int add_rule(struct wait_watcher *watcher, const struct rule *rule, struct error *err)
{
	size_t i = watcher->n_rules++;
	watcher->rules[i] = rule;
	/* The kernel keeps to one cgroup, and a name may stand for many. */
	bool has_place = rule->scope[0] && !cgroup_scope_is_named(rule->scope);
	int r = long_wait_watch_new(watcher->host->context->daemon->sched,
				    rule->kind == RULE_RUNQ ? WAIT_RUNNABLE : WAIT_BLOCKED,
				    rule->threshold_ns, has_place, &watcher->watches[i], err);
	if (r < 0 || !has_place)
		return r;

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

	int r = source_charge(host->context,
			      n_rules * LONG_WAIT_QUEUED_MAX * sizeof(struct long_wait),
			      "the rules' queues", err);
	for (size_t i = 0; r == 0 && i < n_rules; i++)
		r = add_rule(watcher, rules[i], err);
	if (r == 0)
		follow_scopes(watcher);
	return r;
}

static void wait_watcher_free(void *state)
{
	struct wait_watcher *watcher = state;
	array_foreach(watch, watcher->watches)
		long_wait_watch_free(*watch);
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
