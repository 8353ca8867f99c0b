/*
 * Keeps a session's task table true. The lifetime events are the authority; /proc fills in tasks
 * that are older than the session, what events do not say, and what a gap has hidden. Where neither
 * can vouch for a name, the history says that it is unknown. Other threads read /proc, and what
 * they have not delivered within a moment is added by a later settling. For the control thread.
 */
#pragma once

#include "common/trace/chunk_trim.h"
#include "common/trace/task_table.h"
#include "daemon/tasks/sightings.h"
#include "daemon/tasks/task_filter.h"

/* Bits of task->changed. */
#define TASK_UNSTORED (1U << 0)
#define TASK_UNSTREAMED (1U << 1)

struct task_tracker_setup {
	struct task_table *table; /* borrowed */
	struct task_filter *filter; /* borrowed; it is told of births and exits */
	bool cmdlines;
	struct proc_reader *reader; /* borrowed */
};

struct task_tracker;
struct task_tracker *task_tracker_new(const struct task_tracker_setup *setup);
void task_tracker_free(struct task_tracker *tracker);

/* Once the kernel records: begins to read every task of a session that is not narrowed. */
void task_tracker_scan(struct task_tracker *tracker);

/* These threads are recorded from now on. With `look`, they are read from /proc too. */
void task_tracker_cover(struct task_tracker *tracker, const int32_t *tids, size_t n_tids,
			bool look);
bool task_tracker_covers(const struct task_tracker *tracker, int32_t tid);

/* Remembers a chunk's notes, mentions and gap for the next settling. */
void task_tracker_take(struct task_tracker *tracker, const struct chunk *chunk);
/*
 * All chunks up to this time have been taken: brings the table up to it. Unless `thorough`, the
 * check that follows a gap may wait for a few seconds.
 */
void task_tracker_settle(struct task_tracker *tracker, uint64_t settled_ns, bool thorough);

/* Makes files that cover this time name the thread, though no event of theirs does. */
void task_tracker_mention(struct task_tracker *tracker, int32_t tid, uint64_t ts_ns);

/* Drops what no chunk from `horizon_ns` on needs. Returns how many exited tasks remain. */
size_t task_tracker_prune(struct task_tracker *tracker, uint64_t horizon_ns);

/* Appends the tasks that a range mentions. With a `changed` bit, only those, and clears it. */
void task_tracker_put_mentioned(struct task_tracker *tracker, struct time_range range,
				unsigned changed, struct buffer *out);

/* For the next daemon: the tasks (all, or those changed), and the notes that wait to be applied. */
void task_tracker_store(struct task_tracker *tracker, bool all, struct buffer *tasks,
			struct buffer *notes);
/* The table has been loaded from an earlier daemon, which settled at this time. */
void task_tracker_resume(struct task_tracker *tracker, struct reader notes, uint64_t settled_ns);
