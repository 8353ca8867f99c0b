/* Who had the CPU while a thread was waiting for it. */
#pragma once

#include "client/model/query.h"

#define HOLDERS_MAX 5

struct holder {
	const struct thread *thread;
	uint64_t held_ns, last_ns;
	bool realtime;
};

struct holders {
	struct holder top[HOLDERS_MAX]; /* the longest first */
	size_t n_top, n_threads;
	uint64_t waited_ns, idle_ns, busy_ns;
	char top_unit[UNIT_NAME_BYTES]; /* the unit that held it longest; "" if none did */
	uint64_t top_unit_ns;
	int cpu; /* of the longest wait; -1 if unknown */
	bool one_cpu; /* all the waits were there */
};

/* `activity` has at least one wait. */
_must_check_ int holders_find(struct model *model, const struct activity *activity,
			      struct holders *ret, struct error *err);

/*
 * The same for the waits near `wait` in which its thread was preempted and later went on where it
 * was. A CPU that idles during those shows that the thread is being throttled.
 */
_must_check_ int holders_find_nearby(struct model *model, const struct interval *wait,
				     struct holders *ret, struct error *err);
