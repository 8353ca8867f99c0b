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

struct keeper_setup {
	struct task_table *table; /* borrowed */
	bool narrowed, cmdlines;
};

struct keeper;
struct keeper *keeper_new(const struct keeper_setup *setup);
void keeper_free(struct keeper *keeper);

/* Once the kernel records: reads every task of a session that is not narrowed. */
void keeper_scan(struct keeper *keeper);

/* These threads are recorded from now on. With `look`, they are read from /proc too. */
void keeper_cover(struct keeper *keeper, const int32_t *tids, size_t n_tids, bool look);
bool keeper_covers(const struct keeper *keeper, int32_t tid);

/* Remembers a chunk's notes, mentions and gap for the next settling. */
void keeper_take(struct keeper *keeper, const struct chunk *chunk);
/*
 * All chunks up to this time have been taken: brings the table up to it. Unless `thorough`, the
 * check that follows a gap may wait for a few seconds.
 */
void keeper_settle(struct keeper *keeper, uint64_t settled_ns, bool thorough);

/* Makes files that cover this time name the thread, though no event of theirs does. */
void keeper_mention(struct keeper *keeper, int32_t tid, uint64_t ts_ns);

/* Drops what no chunk from `horizon_ns` on needs. Returns how many exited tasks remain. */
size_t keeper_prune(struct keeper *keeper, uint64_t horizon_ns);

/* Appends the tasks that a range mentions. With a `changed` bit, only those, and clears it. */
void keeper_put_mentioned(struct keeper *keeper, struct time_range range, unsigned changed,
			  struct buffer *out);

/* For the next daemon: the tasks (all, or those changed), and the notes that wait to be applied. */
void keeper_store(struct keeper *keeper, bool all, struct buffer *tasks, struct buffer *notes);
/* The table has been loaded from an earlier daemon, which settled at this time. */
void keeper_resume(struct keeper *keeper, struct reader notes, uint64_t settled_ns);
