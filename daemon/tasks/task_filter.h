/*
 * Whom a session records: the whole machine, or a set of threads and all that they start.
 *
 * A source applies it in one of three ways. It can ask task_filter_has() about what it has
 * collected, which is right up to the last flush. It can give the kernel the threads and cgroups
 * once, as perf does. Or it can keep a copy of the set in the kernel, and attach that as a
 * follower. For the control thread.
 */
#pragma once

#include "common/base/id_map.h"
#include "daemon/tasks/proc.h"

#define TASK_FILTER_CGROUPS_MAX 64

/*
 * A copy of the set in the kernel. The kernel itself must add the children of its members and drop
 * those that exit, since the daemon learns of both a tick too late. Embed it, with its three
 * functions set.
 */
struct task_follower {
	/* Makes these the only members; there may be none. Only before recording begins. */
	int (*replace)(struct task_follower *follower, const int32_t *tids, size_t n_tids,
		       struct error *err);
	/* Some may be members already. */
	int (*add)(struct task_follower *follower, const int32_t *tids, size_t n_tids,
		   struct error *err);
	/* Appends the members, as the kernel has them now, in any order. */
	int (*list)(struct task_follower *follower, struct tid_list *list, struct error *err);

	struct task_follower *next; /* the filter's own */
};

/* A cgroup that was asked for by --unit or --cgroup. Look again on each tick. */
struct filter_cgroup {
	int fd; /* of its folder, borrowed; -1 while it does not exist */
	uint64_t id; /* as BPF knows it; it changes when the cgroup is made anew */
};

/* Zero it and set the first four. Zeroed, it stands for the whole machine. */
struct task_filter {
	bool is_narrowed;
	/* Whose threads a new follower starts with; borrowed. None after a restart. */
	const int32_t *pids;
	size_t n_pids;
	bool refuses_dead_tids; /* for a user who must never get to record another's threads */

	/* Whoever finds their threads keeps these current. */
	struct filter_cgroup cgroups[TASK_FILTER_CGROUPS_MAX];
	size_t n_cgroups;

	struct id_map tids; /* used as a set */
	struct task_follower *followers;
};

void task_filter_deinit(struct task_filter *filter);

bool task_filter_has(const struct task_filter *filter, int32_t tid);
/* Replaces the list with the threads of a narrowed filter, in order. */
_must_check_ int task_filter_list(const struct task_filter *filter, struct tid_list *list,
				  struct error *err);

/*
 * In a source's `start`: fills the follower, and from then on tells it of each thread that joins.
 * One that `is_filled` has come through a restart with its members, and gives them to the others.
 * For the whole machine it does nothing.
 */
_must_check_ int task_filter_attach(struct task_filter *filter, struct task_follower *follower,
				    bool is_filled, struct error *err);
/* Does nothing if it is not attached. */
void task_filter_detach(struct task_filter *filter, struct task_follower *follower);

/* Removes from the array the threads that are recorded already. Returns how many are left. */
size_t task_filter_drop_recorded(const struct task_filter *filter, int32_t *tids, size_t n_tids);
/* Adds threads that have joined a cgroup to every follower. Sources call source_add_tasks(). */
_must_check_ int task_filter_widen(struct task_filter *filter, const int32_t *tids, size_t n_tids,
				   struct error *err);

/* For the task tracker: the followers have this thread, or no longer. False if memory is out. */
_must_check_ bool task_filter_remember(struct task_filter *filter, int32_t tid);
void task_filter_forget(struct task_filter *filter, int32_t tid);
