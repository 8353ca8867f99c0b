/* Who had the CPU while a thread was waiting for it. */
#pragma once

#include "client/explain/timeline.h"

#define HOLDERS_MAX 5

struct holder {
	const struct thread *thread;
	uint64_t held_ns, last_ns;
	bool realtime;
};

struct holders {
	struct holder top[HOLDERS_MAX]; /* the longest first */
	struct holder culprit; /* the first of the unit that held it longest */
	size_t n_top, n_threads;
	uint64_t waited_ns, idle_ns, busy_ns;
	char top_unit[LABEL_BYTES]; /* the unit or container that held it longest; "" if none did */
	uint64_t top_unit_ns;
	int cpu; /* of the longest wait; -1 if unknown */
	bool one_cpu; /* all the waits were there */
};

/* There is at least one wait, and they are in time order. */
_must_check_ int holders_find(const struct timeline *timeline, const struct step *waits,
			      size_t n_waits, struct holders *ret, struct error *err);
