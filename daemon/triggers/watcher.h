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
	void (*fire)(struct watch_host *host, const struct firing *firing);
	/* So many more fired than the watcher could queue. */
	void (*overflow)(struct watch_host *host, uint64_t n);
};

struct watcher_type {
	bool takes_many; /* one watcher serves all of a session's rules of its kinds */
	/* The rules outlive the watcher. It sets *ret_state first, and is freed also on failure. */
	int (*start)(struct watch_host *host, const struct rule *const *rules, size_t n_rules,
		     void **ret_state, struct error *err);
	void (*poll)(void *state); /* may be NULL */
	void (*cpus_changed)(void *state); /* may be NULL */
	void (*free)(void *state);
};

extern const struct watcher_type event_watcher, pressure_watcher, span_watcher, unit_watcher,
	wait_watcher;
