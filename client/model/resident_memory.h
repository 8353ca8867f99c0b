/*
 * Follows each process's resident memory. The kernel reports one counter of one address space at a
 * time, so a total needs all that came before: workers only decode, and the stitch adds up in
 * order. A counter that never changed in the trace is unknown, and counts as nothing.
 */
#pragma once

#include "client/model/model.h"

struct resident_memory_observer {
	void *userdata;
	/*
	 * These are called one at a time, in time order, and give false when memory is out.
	 * `thread` is the process's main one.
	 */
	bool (*change)(void *userdata, const struct thread *thread, uint64_t ts_ns,
		       enum rss_member member, int64_t by_bytes);
	bool (*oom_kill)(void *userdata, const struct thread *victim, uint64_t ts_ns);
};

/* Also reports what came shortly before `range`. Without `change`, reads only the kills. */
_must_check_ int resident_memory_scan(struct model *model, struct time_range range,
				      const struct resident_memory_observer *observer,
				      struct error *err);
