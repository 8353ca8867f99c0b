#include "daemon/source/event_set.h"

#include <limits.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/control/event_pattern.h"
#include "common/control/rule.h"
#include "daemon/probes/probes.h"

#define LIST_MAX_BYTES (16 * MIB)
#define WORDS_MAX 2048
#define FILTERS_MAX 8 /* on one event */
#define SUGGESTIONS_MAX 3

#define LIFETIME_EVENTS \
	"task/task_newtask,task/task_rename,sched/sched_process_exec,sched/sched_process_exit," \
	"sched/sched_process_free,cgroup/cgroup_attach_task"

/* What the kernel writes without an `enable` file, and so leaves out of available_events. */
#define BUILT_IN_EVENTS \
	"\nftrace:print\nftrace:bprint\nftrace:bputs\nftrace:raw_data\nftrace:kernel_stack" \
	"\nftrace:user_stack\nftrace:funcgraph_entry\nftrace:funcgraph_exit"

/* A preset takes those of its events that the kernel has. */
static const struct {
	const char *name, *patterns;
} presets[] = {
	{ "sched", "sched/sched_switch,sched/sched_waking,sched/sched_wakeup_new" },
	{ "irq", "irq/irq_handler_entry,irq/irq_handler_exit,irq/softirq_entry,irq/softirq_exit" },
	{ "io", "block/block_rq_insert,block/block_rq_issue,block/block_rq_complete,"
		"block/block_rq_error" },
	{ "memory",
	  "kmem/rss_stat,vmscan/mm_vmscan_direct_reclaim_*,vmscan/mm_vmscan_memcg_reclaim_*,"
	  "vmscan/mm_vmscan_kswapd_wake,vmscan/mm_vmscan_kswapd_sleep,oom/mark_victim" },
	{ "net", "net/net_dev_xmit,net/netif_receive_skb,tcp/tcp_retransmit_skb,"
		 "sock/inet_sock_set_state" },
	{ "power", "power/cpu_frequency,power/cpu_idle,power/suspend_resume" },
	{ "syscalls", "raw_syscalls/sys_enter,raw_syscalls/sys_exit" },
	{ "markers", "ftrace/print" },
};

static int compare_events(const void *a, const void *b)
{
	const struct kernel_event *x = a, *y = b;
	return strcmp(x->group, y->group) ?: strcmp(x->name, y->name);
}

int event_set_init_from(struct event_set *set, const char *text, struct error *err)
{
	*set = (struct event_set){ 0 };
	buffer_put_text(&set->names, text);
	buffer_put_text(&set->names, BUILT_IN_EVENTS);
	if (!*buffer_text(&set->names))
		return error_no_memory(err);

	char *rest = (char *)set->names.data;
	for (char *line; (line = strtok_r(rest, "\n", &rest));) {
		char *colon = strchr(line, ':');
		if (!colon || text_after(line, PROBES_GROUP_PREFIX))
			continue;
		if (!array_reserve(set->events, set->capacity, set->n_events + 1))
			return error_no_memory(err);
		*colon = '\0';
		set->events[set->n_events++] =
			(struct kernel_event){ .group = line, .name = colon + 1 };
	}
	qsort(set->events, set->n_events, sizeof(*set->events), compare_events);
	return 0;
}

int event_set_init(struct event_set *set, int tracefs_fd, struct error *err)
{
	_cleanup_buffer_ struct buffer text = { 0 };
	int r = file_read(tracefs_fd, "available_events", LIST_MAX_BYTES, &text, err);
	return r < 0 ? r : event_set_init_from(set, buffer_text(&text), err);
}

void event_set_deinit(struct event_set *set)
{
	for (size_t i = 0; i < set->n_events; i++)
		free(set->events[i].filter);
	free(set->events);
	buffer_deinit(&set->names);
	*set = (struct event_set){ 0 };
}

struct kernel_event *event_set_find(const struct event_set *set, const char *group,
				    const char *name)
{
	struct kernel_event key = { .group = group, .name = name };
	return bsearch(&key, set->events, set->n_events, sizeof(key), compare_events);
}

bool kernel_event_matches(const struct kernel_event *event, const char *pattern)
{
	return event_pattern_matches(pattern, event->group, event->name);
}

static unsigned distance_to(const struct event_word *word, const struct kernel_event *event)
{
	unsigned by_name = text_distance(word->name, event->name);
	if (strstr(event->name, word->name))
		by_name = MIN(by_name, 2);
	if (word->group[0])
		return by_name + !text_equal(word->group, event->group);
	unsigned by_group = text_distance(word->name, event->group);
	return MIN(by_name, by_group + 1);
}

static int refuse_unknown(const struct event_set *set, const struct event_word *word,
			  struct error *err)
{
	unsigned best = UINT_MAX, n = 0;
	for (size_t i = 0; i < set->n_events; i++) {
		unsigned distance = distance_to(word, &set->events[i]);
		best = MIN(best, distance);
	}

	_cleanup_buffer_ struct buffer nearest = { 0 };
	for (unsigned wanted = best; wanted <= best + 1 && wanted <= 2 + strlen(word->name) / 3;
	     wanted++)
		for (size_t i = 0; i < set->n_events && n < SUGGESTIONS_MAX; i++)
			if (distance_to(word, &set->events[i]) == wanted)
				buffer_printf(&nearest, "%s%s/%s", n++ ? ", " : "did you mean ",
					      set->events[i].group, set->events[i].name);
	return error_say(err, -ENOENT,
			 "this kernel has no event '%s'; %s%s`tracectl events` lists them all",
			 word->text, buffer_text(&nearest), n ? "? " : "");
}

static int select_event(struct kernel_event *event, const char *filter, size_t pattern_number,
			struct error *err)
{
	event->selected = true;
	event->unfiltered |= text_is_empty(filter);
	if (event->unfiltered)
		free(take_ptr(event->filter));
	if (event->unfiltered || event->last_pattern == pattern_number)
		return 0;
	if (++event->n_filters > FILTERS_MAX)
		return error_say(err, -E2BIG, "%s/%s has more than %d filters; join them with ||",
				 event->group, event->name, FILTERS_MAX);

	char *joined;
	if ((event->filter ? asprintf(&joined, "(%s) || (%s)", event->filter, filter)
			   : asprintf(&joined, "%s", filter)) < 0)
		return error_no_memory(err);
	free(event->filter);
	event->filter = joined;
	event->last_pattern = pattern_number;
	return 0;
}

/* With `optional`, a word may match nothing, and its events may fail. */
static int add(struct event_set *set, const char *pattern, const char *filter, bool optional,
	       struct error *err)
{
	size_t pattern_number = set->n_words + 1;
	for (struct event_word word; event_word_next(&pattern, &word);) {
		if (++set->n_words > WORDS_MAX)
			return error_say(err, -E2BIG,
					 "more than %d events are named; use groups or globs",
					 WORDS_MAX);

		size_t n = 0;
		for (size_t i = 0; i < set->n_events; i++) {
			struct kernel_event *event = &set->events[i];
			if (!event_word_matches(&word, event->group, event->name))
				continue;
			int r = select_event(event, filter, pattern_number, err);
			if (r < 0)
				return r;
			event->demanded |= !optional && (text_equal(word.name, event->name) ||
							 !text_is_empty(filter));
			n++;
		}
		if (n == 0 && !optional && !set->is_lenient)
			return refuse_unknown(set, &word, err);
	}
	return 0;
}

int event_set_add_pattern(struct event_set *set, const char *pattern, const char *filter,
			  struct error *err)
{
	return add(set, pattern, filter, false, err);
}

static void add_lifetimes(struct event_set *set)
{
	const char *pattern = LIFETIME_EVENTS;
	for (struct event_word word; event_word_next(&pattern, &word);) {
		struct kernel_event *event = event_set_find(set, word.group, word.name);
		if (event)
			event->is_lifetime = event->selected = true;
	}
}

int event_set_add_spec(struct event_set *set, const Tracedd__SessionSpec *spec, struct error *err)
{
	int r = 0;
	array_foreach(preset, presets)
		if (r == 0 && spec_has_preset(spec, preset->name))
			r = add(set, preset->patterns, NULL, true, err);

	for (size_t i = 0; r == 0 && i < spec->n_events; i++)
		r = add(set, spec->events[i]->pattern, spec->events[i]->filter, false, err);

	/* A saved trace should hold the event that caused it. */
	struct rule rule;
	for (size_t i = 0; r == 0 && i < spec->n_triggers; i++)
		if (rule_parse(spec->triggers[i], &rule, NULL) == 0 && rule.kind == RULE_EVENT)
			r = add(set, rule.subject, rule.filter, true, err);

	if (r == 0 && spec->n_function_graphs > 0)
		r = add(set, "ftrace/funcgraph_*", NULL, true, err);
	add_lifetimes(set);
	return r;
}
