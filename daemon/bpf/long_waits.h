/*
 * The daemon's side of long_waits.bpf.h. A watch is one rule in the programs' table. All watches
 * share one ring, so each keeps its own reports until its owner asks. For the control thread.
 */
#pragma once

#include "daemon/bpf/long_wait_report.h"
#include "daemon/bpf/sched_object.h"

struct long_wait_watch;

/* A scoped watch matches nothing until it is given a cgroup. */
_must_check_ int long_wait_watch_new(struct sched_object *object, enum wait_kind kind,
				     uint64_t threshold_ns, bool is_scoped,
				     struct long_wait_watch **ret, struct error *err);
void long_wait_watch_free(struct long_wait_watch *watch);

void long_wait_watch_set_cgroup(struct long_wait_watch *watch, uint64_t cgroup_id);

/* Looks for waits that still go on, and brings every watch's reports up to now. It needs a watch.
 */
void long_waits_collect(struct sched_object *object);

struct long_wait_batch {
	const struct long_wait *reports; /* valid until the next collection */
	size_t n_reports;
	uint64_t n_overflowed;
};

/* What has been collected since the last call. */
struct long_wait_batch long_wait_watch_take(struct long_wait_watch *watch);
