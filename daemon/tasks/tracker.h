/*
 * Keeps a session's task table true. The lifetime events are the authority; /proc fills in tasks
 * that are older than the session, what events do not say, and what a gap has hidden. Where neither
 * can vouch for a name, the history says that it is unknown. For the control thread.
 */
#pragma once

#include "common/trace/chunk_trim.h"
#include "common/trace/task_table.h"

/* Bits of task->changed. */
#define TASK_UNSTORED (1U << 0)
#define TASK_UNSTREAMED (1U << 1)

struct tracker_setup {
	struct task_table *table; /* borrowed */
	bool narrowed, cmdlines;
};

struct tracker;
struct tracker *tracker_new(const struct tracker_setup *setup);
void tracker_free(struct tracker *tracker);

/* Once the kernel records: reads every task of a session that is not narrowed. */
void tracker_scan(struct tracker *tracker);

/* These threads are recorded from now on. With `look`, they are read from /proc too. */
void tracker_cover(struct tracker *tracker, const int32_t *tids, size_t n_tids, bool look);
bool tracker_covers(const struct tracker *tracker, int32_t tid);

/* Remembers a chunk's notes, mentions and gap for the next settling. */
void tracker_take(struct tracker *tracker, const struct chunk *chunk);
/* All chunks up to this time have been taken: brings the table up to it. */
void tracker_settle(struct tracker *tracker, uint64_t settled_ns);

/* Makes files that cover this time name the thread, though no event of theirs does. */
void tracker_mention(struct tracker *tracker, int32_t tid, uint64_t ts_ns);

/* Drops what no chunk from `horizon_ns` on needs. Returns how many exited tasks remain. */
size_t tracker_prune(struct tracker *tracker, uint64_t horizon_ns);

/* Appends the tasks that a range mentions. With a `changed` bit, only those, and clears it. */
void tracker_put_mentioned(struct tracker *tracker, struct time_range range, unsigned changed,
			   struct buffer *out);

/* For the next daemon: the tasks (all, or those changed), and the notes that wait to be applied. */
void tracker_store(struct tracker *tracker, bool all, struct buffer *tasks, struct buffer *notes);
/* The table has been loaded from an earlier daemon, which settled at this time. */
void tracker_resume(struct tracker *tracker, struct reader notes, uint64_t settled_ns);
