/* What the two halves of the task tracker share: the one that follows events, and looks.c. */
#pragma once

#include "common/base/id_map.h"
#include "daemon/tasks/task_tracker.h"

/* Reads of /proc in one settling; what is left over stays unknown, or waits for its next mention.
 */
#define LOOKS_MAX 2048
/* An exited task's last switch, and samples that wait for the unwinder, come within this time. */
#define LINGER_NS (5 * NS_PER_S)
#define BATCHES_MAX 16

/* Why a thread is looked at, and what the times of its question then mean. */
enum look_purpose {
	LOOK_FIRST, /* it may be older than the session */
	LOOK_COVERED, /* it is recorded from now on */
	LOOK_DETAILS, /* at the life that it had at from_ns */
	LOOK_MENTIONED, /* between from_ns and to_ns */
	LOOK_LEADER, /* a thread of its process was; since_ns is when that thread began */
	LOOK_AFTER_GAP, /* which began at vouched_ns */
};

struct looks {
	struct questions asked, again;
	size_t n_asked; /* in this settling */
	struct batch *batches[BATCHES_MAX]; /* whose answers are still to come */
	size_t n_batches;
	struct batch *scan, *recheck; /* likewise, or NULL */
	struct time_range unlooked; /* of the mentions that had to be left to the scan */
};

struct task_tracker {
	struct task_tracker_setup setup;
	bool has_proc;
	uint64_t settled_ns, settled_before_ns;

	struct task_note *notes;
	size_t n_notes, notes_capacity;
	struct id_map mentioned; /* used as a set */
	uint64_t mentions_from_ns, mentions_to_ns;

	uint64_t doubt_ns; /* if not 0: lifetime events may be missing from then on */
	uint64_t first_doubt_ns, rechecked_ns;
	struct looks looks;
};

/* task_tracker.c */
void tracker_doubt(struct task_tracker *tracker, uint64_t since_ns);
void tracker_stamp(struct task *task, uint64_t from_ns, uint64_t to_ns);
/* Stamps the lives of this id that the range may mean, from this one back. */
void tracker_stamp_lives(struct task_tracker *tracker, struct task *task, struct time_range range);

/* looks.c */
void looks_deinit(struct looks *looks);
bool looks_are_behind(const struct looks *looks);
/* Adds to the next batch. False past LOOKS_MAX, which LOOK_COVERED is not held to. */
bool looks_ask(struct task_tracker *tracker, struct question question);
/* Reads what has been asked. What is not there by that time is left for a later settling. */
void looks_finish(struct task_tracker *tracker, uint64_t until_ns);
/* Takes in the late answers. The table has the events up to `applied_ns`, and no more. */
void looks_catch_up(struct task_tracker *tracker, uint64_t applied_ns, uint64_t until_ns);
void looks_scan(struct task_tracker *tracker);
/* After a gap. With a time to wait until, it leaves no mentioned task with a doubtful name. */
void looks_recheck(struct task_tracker *tracker, uint64_t until_ns);
