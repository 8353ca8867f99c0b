#include "daemon/triggers/triggers.h"

#include "common/base/clock.h"
#include "common/base/interner.h"
#include "common/base/log.h"
#include "common/base/quantity.h"
#include "daemon/triggers/save_limiter.h"
#include "daemon/triggers/watcher.h"

#define DEFAULT_BEFORE_NS (30 * NS_PER_S)
#define DEFAULT_AFTER_NS (5 * NS_PER_S)
#define DEFAULT_COOLDOWN_NS (60 * NS_PER_S)
#define DEFAULT_SAVES_PER_DAY 24
#define TIMER_ACCURACY_US 1000

static const struct watcher_type *const watcher_types[] = {
	[RULE_RUNQ] = &wait_watcher,	    [RULE_BLOCKED] = &wait_watcher,
	[RULE_PSI] = &pressure_watcher,	    [RULE_EVENT] = &event_watcher,
	[RULE_UNIT_FAILED] = &unit_watcher, [RULE_SPAN] = &span_watcher,
	[RULE_STALL] = &stall_watcher,
};

struct watcher {
	const struct watcher_type *type;
	void *state;
};

struct triggers {
	struct watch_host host;
	struct rule *rules;
	size_t n_rules, n_rules_unserved;
	struct watcher watchers[RULES_MAX];
	size_t n_watchers;

	struct save_limiter limiter;
	sd_event_source *timer; /* on while a trace is pending */
	uint64_t due_ns;
	bool is_ending, is_handed_over, disabled;
	struct log_limit log_limit;
};

static void arm_timer(struct triggers *triggers)
{
	triggers->due_ns = triggers->limiter.to_ns;
	sd_event_source_set_time(triggers->timer, clock_timer_us(triggers->due_ns));
	sd_event_source_set_enabled(triggers->timer, SD_EVENT_ONESHOT);
}

static enum verdict offer(struct triggers *triggers, const struct firing *firing)
{
	/* Only an incident that takes a trace over puts it off, so a storm cannot. */
	bool was_manual = save_limiter_is_manual(&triggers->limiter);
	enum verdict verdict = save_limiter_offer(&triggers->limiter, firing);
	if (verdict == VERDICT_OPENED ||
	    (was_manual && !save_limiter_is_manual(&triggers->limiter)))
		arm_timer(triggers);
	for (size_t i = 0; i < triggers->n_watchers; i++)
		if (triggers->watchers[i].type->fired)
			triggers->watchers[i].type->fired(triggers->watchers[i].state, firing);
	return verdict;
}

static enum verdict host_fire(struct watch_host *host, const struct firing *firing)
{
	struct triggers *triggers = container_of(host, struct triggers, host);
	return triggers->disabled ? VERDICT_TOO_LATE : offer(triggers, firing);
}

static void host_overflow(struct watch_host *host, uint64_t n)
{
	/* A narrowed session must not learn how often other tasks fire. */
	if (!host->context->filter->is_narrowed)
		save_limiter_count_unseen(&container_of(host, struct triggers, host)->limiter, n);
}

static void triggers_poll(void *state)
{
	struct triggers *triggers = state;
	for (size_t i = 0; i < triggers->n_watchers && !triggers->disabled; i++)
		if (triggers->watchers[i].type->poll)
			triggers->watchers[i].type->poll(triggers->watchers[i].state);
}

bool watch_is_ours(const struct watch_host *host, int32_t pid, uint64_t ts_ns)
{
	/* A job that runs apart is a child, and the tracectl that it starts a grandchild. */
	for (int generation = 0; generation < 2 && pid != getpid(); generation++) {
		const struct task *task = task_table_find(host->context->tasks, pid, ts_ns);
		pid = task ? task->ppid : 0;
	}
	return pid == getpid();
}

bool watch_scope_has_thread(const struct watch_host *host, const struct rule *rule, int32_t tid,
			    uint64_t ts_ns)
{
	if (!rule->scope[0])
		return true;
	const struct task *task = task_table_find(host->context->tasks, tid, ts_ns);
	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(task, ts_ns, &storage);
	return cgroup_scope_has(rule->scope, task_cgroup_at(task, ts_ns), &names);
}

/* Completes what the watcher knew from the task histories, which also know those that exited. */
static void name_victim(const struct task_table *tasks, struct firing *firing)
{
	const struct task *task =
		firing->tid > 0 ? task_table_find(tasks, firing->tid, firing->ts_ns) : NULL;
	if (!task)
		return;
	const char *name = task_history_at(&task->names, firing->ts_ns);
	const char *cgroup = task_history_at(&task->cgroups, firing->ts_ns);
	if (firing->pid == 0)
		firing->pid = task->pid;
	if (name && !firing->comm[0])
		text_copy(firing->comm, sizeof(firing->comm), name);
	if (cgroup && !firing->unit[0])
		cgroup_path_unit(cgroup, firing->unit, sizeof(firing->unit));
	struct cgroup_names_storage storage;
	struct cgroup_names names = task_names_at(task, firing->ts_ns, &storage);
	cgroup_names_container(&names, firing->container);
	cgroup_names_pod(&names, firing->pod);
}

/* A protobuf string must be UTF-8. Clears *ok when memory is out. */
static char *keep_utf8(struct interner *texts, const char *text, bool *ok)
{
	_cleanup_buffer_ struct buffer valid = { 0 };
	text_put_utf8(&valid, text, strlen(text));
	const char *kept = interner_text(texts, buffer_text(&valid));
	*ok = *ok && kept;
	return (char *)kept;
}

static int save_pending(struct triggers *triggers, struct error *err)
{
	struct save_limiter *limiter = &triggers->limiter;
	const struct source_context *context = triggers->host.context;
	_cleanup_(interner_deinit) struct interner texts = { 0 };
	Tracedd__Firing messages[SAVE_FIRINGS_MAX], *list[SAVE_FIRINGS_MAX];
	bool ok = true;

	for (size_t i = 0; i < limiter->n_firings; i++) {
		struct firing *firing = &limiter->firings[i];
		name_victim(context->tasks, firing);
		Tracedd__Firing *message = list[i] = &messages[i];
		tracedd__firing__init(message);
		message->ts_ns = firing->ts_ns;
		message->value_ns = firing->value_ns;
		message->victim_tid = firing->tid;
		message->victim_pid = firing->pid;
		message->rule = keep_utf8(&texts, firing->rule, &ok);
		message->detail = keep_utf8(&texts, firing->detail, &ok);
		message->victim_comm = keep_utf8(&texts, firing->comm, &ok);
		message->victim_unit = keep_utf8(&texts, firing->unit, &ok);
		message->victim_container = keep_utf8(&texts, firing->container, &ok);
		message->victim_pod = keep_utf8(&texts, firing->pod, &ok);
		message->span_id = keep_utf8(&texts, firing->span_id, &ok);
	}
	if (!ok)
		return error_no_memory(err);
	struct time_range range = { limiter->from_ns, limiter->to_ns };
	return source_save(context, range, list, limiter->n_firings,
			   save_limiter_is_guests(limiter), err);
}

static void triggers_saved(void *state, const struct save_result *result)
{
	struct triggers *triggers = state;
	if (!result->is_copy)
		save_limiter_settle(&triggers->limiter, result->asked_to_ns, !result->error);
	for (size_t i = 0; i < triggers->n_watchers && !result->lacks_events; i++)
		if (triggers->watchers[i].type->saved)
			triggers->watchers[i].type->saved(triggers->watchers[i].state, result);
}

static void close_pending(struct triggers *triggers)
{
	struct error err;
	triggers->limiter.to_ns = MIN(triggers->limiter.to_ns, clock_boot_ns());
	int r = save_pending(triggers, &err);
	if (r < 0)
		log_limited(&triggers->log_limit, "Session %s: could not save a trace for %s: %s",
			    triggers->host.context->name, triggers->limiter.firings[0].rule,
			    err.text);
	save_limiter_close(&triggers->limiter);
	if (r < 0)
		triggers_saved(triggers,
			       &(struct save_result){ .asked_to_ns = triggers->limiter.to_ns,
						      .error = &err });
	sd_event_source_set_enabled(triggers->timer, SD_EVENT_OFF);
}

static int on_due(sd_event_source *source, uint64_t now_us, void *userdata)
{
	struct triggers *triggers = userdata;
	uint64_t due_ns = triggers->due_ns;
	triggers_poll(triggers);
	if (triggers->due_ns == due_ns)
		close_pending(triggers);
	return 0;
}

int triggers_fire_manual(void *state, uid_t user, const char *reason, struct error *err)
{
	struct triggers *triggers = state;
	if (!triggers || triggers->disabled)
		return error_say(err, -EINVAL, "only a running, named session can be triggered");
	if (reason && strlen(reason) >= FIRING_DETAIL_BYTES)
		return error_say(err, -E2BIG, "the reason has %zu bytes, and the limit is %d",
				 strlen(reason), FIRING_DETAIL_BYTES - 1);

	struct firing firing = { .ts_ns = clock_boot_ns(), .kind = user, .rule = MANUAL_RULE };
	text_copy(firing.detail, sizeof(firing.detail), reason ?: "");
	switch (offer(triggers, &firing)) {
	case VERDICT_OPENED:
	case VERDICT_MERGED:
		return 0;
	case VERDICT_COOLDOWN:
		error_describe(err, -EAGAIN, false,
			       "no trace is saved: the cooldown of %s lasts another %s; "
			       "'tracectl snapshot' has none",
			       triggers->host.context->name,
			       format_time(save_limiter_quiet_until(&triggers->limiter, &firing) -
					   firing.ts_ns)
				       .text);
		return 1;
	case VERDICT_CAPPED:
		error_describe(err, -EDQUOT, false,
			       "no trace is saved: %s has reached its cap of %u a day, or the "
			       "share of it that this kind may take; "
			       "'tracectl snapshot' has none",
			       triggers->host.context->name, triggers->limiter.saves_per_day);
		return 1;
	default:
		return error_no_memory(err);
	}
}

static int parse_rules(struct triggers *triggers, const Tracedd__SessionSpec *spec,
		       struct error *err)
{
	if (spec->n_triggers > RULES_MAX)
		return error_say(err, -E2BIG, "there are %zu trigger rules, and the limit is %d",
				 spec->n_triggers, RULES_MAX);
	triggers->rules = calloc(MAX(spec->n_triggers, 1), sizeof(struct rule));
	if (!triggers->rules)
		return error_no_memory(err);
	for (; triggers->n_rules < spec->n_triggers; triggers->n_rules++) {
		size_t i = triggers->n_rules;
		int r = rule_parse(spec->triggers[i], &triggers->rules[i], err);
		if (r < 0)
			return r;
	}
	if (triggers->n_rules == 0)
		triggers->limiter.sole_rule = MANUAL_RULE;
	else if (triggers->n_rules == 1 && triggers->rules->kind != RULE_STALL)
		triggers->limiter.sole_rule = triggers->rules->text;
	return 0;
}

static int start_watcher(struct triggers *triggers, const struct rule *const *rules, size_t n_rules,
			 struct error *err)
{
	const struct source_context *context = triggers->host.context;
	struct watcher watcher = { .type = watcher_types[rules[0]->kind] };
	int r = watcher.type->start(&triggers->host, rules, n_rules, &watcher.state, err);
	if (r >= 0) {
		triggers->watchers[triggers->n_watchers++] = watcher;
		return 0;
	}
	if (watcher.state)
		watcher.type->free(watcher.state);

	/* Where nobody is there to be told, the history is worth more than the rule. */
	if (!context->configured && !context->adopted)
		return error_prefix(err, r, "trigger rule '%s'", rules[0]->text);
	for (size_t i = 0; i < n_rules; i++)
		source_note(context, TRIGGERS_UNSERVED_NOTE " '%s': %s.", rules[i]->text,
			    err->text);
	triggers->n_rules_unserved += n_rules;
	return 0;
}

static int triggers_enable(void *state, struct error *err)
{
	struct triggers *triggers = state;
	bool taken[RULES_MAX] = { false };
	for (size_t first = 0; first < triggers->n_rules; first++) {
		if (taken[first])
			continue;
		const struct watcher_type *type = watcher_types[triggers->rules[first].kind];
		const struct rule *group[RULES_MAX] = { &triggers->rules[first] };
		size_t n = 1;
		for (size_t i = first + 1; type->takes_many && i < triggers->n_rules; i++) {
			if (watcher_types[triggers->rules[i].kind] == type) {
				group[n++] = &triggers->rules[i];
				taken[i] = true;
			}
		}
		int r = start_watcher(triggers, group, n, err);
		if (r < 0)
			return r;
	}
	if (triggers->limiter.n_firings > 0)
		arm_timer(triggers);
	return 0;
}

static void triggers_disable(void *state)
{
	((struct triggers *)state)->is_ending = true;
}

static void triggers_hand_over(void *state)
{
	((struct triggers *)state)->is_handed_over = true;
}

/* The last poll waits for the last flush, which tells whose children the session covers. */
static void triggers_tick(void *state)
{
	struct triggers *triggers = state;
	triggers_poll(triggers);
	bool is_last = triggers->is_ending || triggers->is_handed_over;
	for (size_t i = 0; is_last && i < triggers->n_watchers; i++)
		if (triggers->watchers[i].type->finish)
			triggers->watchers[i].type->finish(triggers->watchers[i].state);
	if (!triggers->is_ending)
		return;
	triggers->disabled = true;
	if (triggers->limiter.n_firings > 0)
		close_pending(triggers);
}

static void triggers_cpus_changed(void *state)
{
	struct triggers *triggers = state;
	for (size_t i = 0; i < triggers->n_watchers; i++)
		if (triggers->watchers[i].type->cpus_changed)
			triggers->watchers[i].type->cpus_changed(triggers->watchers[i].state);
}

static void triggers_status(void *state, struct status_notes *notes)
{
	const struct triggers *triggers = state;
	status_count(notes, "firings", triggers->limiter.n_fired);
	status_count(notes, "firings_merged", triggers->limiter.n_merged);
	status_count(notes, "firings_suppressed", triggers->limiter.n_suppressed);
	status_count(notes, "trigger_saves", triggers->limiter.n_saved);
	status_count(notes, "trigger_saves_failed", triggers->limiter.n_failed);
	status_count(notes, "rules_unserved", triggers->n_rules_unserved);

	struct watch_counts counts = { 0 };
	for (size_t i = 0; i < triggers->n_watchers; i++)
		if (triggers->watchers[i].type->count)
			triggers->watchers[i].type->count(triggers->watchers[i].state, &counts);
	if (!counts.has_stalls)
		return;
	status_count(notes, "stalls_unexplained", counts.n_unexplained);
	status_count(notes, "suspicions_given_up", counts.n_given_up);
	status_count(notes, "stall_signs_lost", counts.n_signs_lost);
}

static void triggers_store(void *state, struct buffer *out)
{
	save_limiter_store(&((struct triggers *)state)->limiter, out);
}

static void triggers_free(void *state, enum teardown how)
{
	struct triggers *triggers = state;
	for (size_t i = 0; i < triggers->n_watchers; i++)
		triggers->watchers[i].type->free(triggers->watchers[i].state);
	sd_event_source_disable_unref(triggers->timer);
	save_limiter_deinit(&triggers->limiter);
	free(triggers->rules);
	free(triggers);
}

static int triggers_start(const struct source_context *context, void **ret_state, struct error *err)
{
	const Tracedd__SessionSpec *spec = context->spec;
	if (text_is_empty(spec->name))
		return 0;
	struct triggers *triggers = calloc(1, sizeof(*triggers));
	if (!triggers)
		return error_no_memory(err);
	triggers->host = (struct watch_host){ context, host_fire, host_overflow };
	triggers->limiter = (struct save_limiter){
		.before_ns = spec->before_ns ?: DEFAULT_BEFORE_NS,
		.after_ns = spec->after_ns ?: DEFAULT_AFTER_NS,
		.cooldown_ns = spec->cooldown_ns ?: DEFAULT_COOLDOWN_NS,
		.saves_per_day = spec->max_saves_per_day ?: DEFAULT_SAVES_PER_DAY,
		.owner = context->owner,
	};
	struct reader stored = source_stored(context);
	if (reader_left(&stored) > 0 && !save_limiter_load(&triggers->limiter, stored))
		log_warning("Session %s: the triggers' stored state is damaged; their cooldown and "
			    "counts start afresh",
			    context->name);

	int r = sd_event_add_time(context->daemon->loop, &triggers->timer, CLOCK_BOOTTIME,
				  UINT64_MAX, TIMER_ACCURACY_US, on_due, triggers);
	r = r < 0 ? error_set(err, r, "adding the triggers' timer")
		  : parse_rules(triggers, spec, err);
	if (r < 0) {
		triggers_free(triggers, TEARDOWN_STOP);
		return r;
	}
	*ret_state = triggers;
	return 0;
}

const struct source_type triggers_source = {
	.name = "triggers",
	.start = triggers_start,
	.enable = triggers_enable,
	.tick = triggers_tick,
	.saved = triggers_saved,
	.disable = triggers_disable,
	.hand_over = triggers_hand_over,
	.cpus_changed = triggers_cpus_changed,
	.status = triggers_status,
	.store = triggers_store,
	.free = triggers_free,
};
