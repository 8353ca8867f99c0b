/*
 * A watcher serves one kind of rule for one session. Most leave the kernel to queue what it sees,
 * with its time, and collect that on the session's tick, so a storm wakes nobody.
 */
#pragma once

#include "daemon/source/source.h"
#include "daemon/triggers/firing.h"

/* What watchers report to. */
struct watch_host {
	const struct source_context *context;
	enum verdict (*fire)(struct watch_host *host, const struct firing *firing);
	/* So many more fired than the watcher could queue. */
	void (*overflow)(struct watch_host *host, uint64_t n);
};

/* For `status`. */
struct watch_counts {
	bool has_stalls;
	uint64_t n_unexplained, n_given_up, n_signs_lost;
};

struct watcher_type {
	bool takes_many; /* one watcher serves all of a session's rules of its kinds */
	/* The rules outlive the watcher. It sets *ret_state first, and is freed also on failure. */
	int (*start)(struct watch_host *host, const struct rule *const *rules, size_t n_rules,
		     void **ret_state, struct error *err);
	void (*free)(void *state);

	/* These may be NULL. */
	void (*poll)(void *state);
	void (*cpus_changed)(void *state);
	void (*fired)(void *state, const struct firing *firing); /* any rule of the session has */
	void (*saved)(void *state, const struct save_result *result);
	void (*finish)(void *state); /* its last chance to fire, before a stop or a restart */
	void (*count)(void *state, struct watch_counts *counts);
};

extern const struct watcher_type event_watcher, pressure_watcher, span_watcher, stall_watcher,
	unit_watcher, wait_watcher;

/* Whether that process is the daemon, or one that works for it. */
bool watch_is_ours(const struct watch_host *host, int32_t pid, uint64_t ts_ns);

/* Whether the thread was within the rule's scope at that time, by the session's task table. */
bool watch_scope_has_thread(const struct watch_host *host, const struct rule *rule, int32_t tid,
			    uint64_t ts_ns);
